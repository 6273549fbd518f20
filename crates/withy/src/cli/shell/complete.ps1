Register-ArgumentCompleter -Native -CommandName withy -ScriptBlock {
    param($current, $call, $cursor)
    $program = Get-Command withy -CommandType Application | Select-Object -First 1
    $before = @($call.CommandElements | Select-Object -Skip 1 |
            Where-Object { $_.Extent.EndOffset -lt $cursor } |
            ForEach-Object { if ($_.Value -is [string]) { $_.Value } else { $_.Extent.Text } })
    $start = $current.Trim("'", '"')
    $encoding = [Console]::OutputEncoding
    try {
        [Console]::OutputEncoding = [Text.UTF8Encoding]::new()
        $kind, $lines = & $program __complete "--current=$start" '--' @before 2>$null
    } finally {
        [Console]::OutputEncoding = $encoding
    }
    $builtIn = [Management.Automation.CompletionCompleters]
    switch ($kind) {
        # With no candidates, PowerShell completes file names.
        files { }
        folders { $builtIn::CompleteFilename($current) | Where-Object ResultType -EQ ProviderContainer }
        programs { $builtIn::CompleteCommand($current, $null, 'Application') }
        words {
            foreach ($line in $lines) {
                $word, $about = $line -split "`t", 2
                $text = $word
                if ($word -match '[^\w./=-]') {
                    $text = "'$([Management.Automation.Language.CodeGeneration]::EscapeSingleQuotedStringContent($word))'"
                }
                if (-not $about) { $about = $word }
                [Management.Automation.CompletionResult]::new($text, $word, 'ParameterValue', $about)
            }
        }
    }
}

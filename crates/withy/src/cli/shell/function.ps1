function global:withy {
    $program = Get-Command withy -CommandType Application -ErrorAction Stop | Select-Object -First 1
    $words = [Collections.ArrayList] $args

    # PowerShell strips the first `--` from a function's arguments, so find it in the statement.
    $here = $MyInvocation
    $statement = (Get-PSCallStack)[1].Position
    $script = [Management.Automation.Language.Parser]::ParseInput(
        $statement.StartScriptPosition.GetFullScript(), [ref] $null, [ref] $null)
    $call = $script.Find({
            $args[0] -is [Management.Automation.Language.CommandAst] -and
            $args[0].Extent.StartLineNumber -eq $here.ScriptLineNumber -and
            $args[0].Extent.StartColumnNumber -eq $here.OffsetInLine
        }, $true)
    $typed = @($call.CommandElements | Select-Object -Skip 1)
    $dashes = [Array]::IndexOf(@($typed.ForEach({ $_.Extent.Text })), '--')
    if ($dashes -ge 0) {
        $isUnsure = { $_.Splatted -or $_.Argument }
        if (-not @($typed | Select-Object -First $dashes).Where($isUnsure)) {
            $words.Insert($dashes, '--')
        } elseif (-not @($typed | Select-Object -Skip $dashes).Where($isUnsure)) {
            $words.Insert($words.Count - ($typed.Count - $dashes - 1), '--')
        } else {
            throw "withy: write '--' in quotes here"
        }
    }

    if ($words.Count -eq 0 -or $words[0] -cne 'cd') {
        if ($here.ExpectingInput) { $input | & $program @words } else { & $program @words }
        return
    }
    $words.Insert(1, '--for-shell')
    $encoding = [Console]::OutputEncoding
    try {
        [Console]::OutputEncoding = [Text.UTF8Encoding]::new()
        $answer = (& $program @words) -join "`n"
    } finally {
        [Console]::OutputEncoding = $encoding
    }
    if ($LASTEXITCODE -ne 0) { return }
    if ([IO.Directory]::Exists($answer)) { Set-Location -LiteralPath $answer } else { $answer }
}

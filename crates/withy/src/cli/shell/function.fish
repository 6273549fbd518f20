function withy --description 'Runs coding agents side by side'
    if test "$argv[1]" != cd
        command withy $argv
        return
    end
    # Without `collect`, a path with a newline in it would be two.
    set -l answer (command withy cd --for-shell $argv[2..] | string collect --no-trim-newlines)
    set -l code $pipestatus[1]
    test $code -eq 0; or return $code
    string match --quiet --regex '(?s)\A(?<answer>.*)\n\z' -- $answer
    if test -d $answer
        cd $answer
    else
        printf '%s\n' $answer
    end
end

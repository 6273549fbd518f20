function __withy_complete
    set -l before (commandline --tokenize --current-process --cut-at-cursor)
    set -l current (commandline --current-token --cut-at-cursor)
    set -l answer (command withy __complete --current="$current" -- $before[2..] 2>/dev/null)
    switch "$answer[1]"
        case files
            # Fish completes file names for an unknown command.
            complete --do-complete "__withy_files $current"
        case folders
            __fish_complete_directories "$current" ''
        case programs
            complete --do-complete "$current"
        case words
            string join \n -- $answer[2..]
    end
end

complete --command withy --erase
complete --command withy --no-files --arguments '(__withy_complete)'

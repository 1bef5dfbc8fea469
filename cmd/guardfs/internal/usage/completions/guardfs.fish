# Completion of guardfs for fish. fish quotes the answers, and nothing here evaluates them.

function __guardfs_complete
    set -l token (commandline --current-token --cut-at-cursor | string collect)
    set -l word (string unescape -- "$token" | string collect)
    set -l answer (command guardfs completion --answer -- fish "$token" (commandline --current-process --tokenize --cut-at-cursor) "$word" 2>/dev/null | string split0)
    switch "$answer[1]"
        case words kept
            # Split again, so that a newline in a name does not make two of it.
            string join0 -- $answer[2..] | string split0
        case files
            __fish_complete_path "$word"
        case folders
            __fish_complete_directories "$token"
        case programs
            __fish_complete_command
    end
end

complete --command guardfs --erase
complete --command guardfs --no-files --keep-order --arguments '(__guardfs_complete)'

# Has an interactive fish check each line with guardfs before it runs.
#
# No event can stop a line, so the check is bound to the keys that execute one.

if status is-interactive
    set -g _guardfs_program '@PROGRAM@'

    # Enters the shell's folder afresh if it lies beneath a mount, or in one that has gone. A folder
    # that was only moved is still the one that the person means. fish's own test lacks -ef.
    function _guardfs_reenter
        if test -d $PWD; and not command test . -ef $PWD
            set -l real (command env pwd -P 2>/dev/null)
            command test . -ef "$real"; or builtin cd $PWD 2>/dev/null
        end
    end

    # Prints the line with the abbreviation at the cursor expanded. fish does that only after this
    # binding has returned, so it is worked out here from the definitions.
    function _guardfs_expand_abbreviation
        set -l line (commandline | string collect)
        set -l cursor (commandline --cursor)
        set -l token (commandline --current-token | string collect)
        set -l head (commandline --current-token --cut-at-cursor | string collect)
        set -l start (math $cursor - (string length -- "$head"))
        set -l earlier (commandline --current-process --tokenize --cut-at-cursor | string match -rv '^(?:and|or|not|begin|if|else|while|time|!)$')
        test -n "$token"; or return
        for definition in (abbr --show)[-1..1]
            # Most cannot match, and parsing them all would slow every line.
            string match -q -- '* --regex *' $definition; or string match -qr -- (string escape --style=regex -- $token) $definition; or continue
            printf '%s\n' $definition | read --local --list --tokenize words
            set -e _flag_position _flag_regex _flag_function # argparse leaves those of the last round
            argparse --ignore-unknown a U g position= regex= function= 'set-cursor=?' -- $words[2..] 2>/dev/null; or continue
            set -q earlier[1]; and test "$_flag_position" != anywhere; and continue
            if set -q _flag_regex
                string match -qr -- "^(?:$_flag_regex)\$" $token; or continue
            else
                test "$argv[1]" = $token; or continue
            end
            set -l expansion $argv[2]
            if set -q _flag_function
                set expansion ($_flag_function $token); or continue
            end
            printf %s (string sub --length $start -- $line | string collect) (string join \n -- $expansion | string collect) \
                (string sub --start (math $start + (string length -- $token) + 1) -- $line | string collect)
            return 0
        end
        return 1
    end

    # Prints a line in the syntax that guardfs reads, with its aliases expanded. Left as it is,
    # `and rm x` would be a call of an unknown program.
    function _guardfs_translate --argument-names line
        set -l unquoted '(?s)(?:\'(?:[^\'\\\\]|\\\\.)*+\'|"(?:[^"\\\\]|\\\\.)*+"|\\\\.|(?<!\S)#[^\n]*)(*SKIP)(*FAIL)|'
        set -l command $unquoted'(?:^|(?<=[;&|(\n]))\h*\K'
        set -l ends '(?=[\s;&|)]|$)'
        set line (string replace -ra -- $command'(?:(?:and|or|not|begin|if|else|while)'$ends'\h*)+' ':; ' $line | string collect)
        set line (string replace -ra -- $command'(for|switch|case|function)'$ends ': $1' $line | string collect)
        set -l expanded
        while set -l name (string match -ra -- $command'[^\s;&|()\'"\\\\#]+' $line | _guardfs_first_alias $expanded)
            set -a expanded $name[1]
            set -l body (string replace -ra -- '([\\\\$])' '\\\\$1' $name[2])
            set line (string replace -ra -- $command(string escape --style=regex -- $name[1])$ends "$body" $line | string collect)
        end
        printf %s (string replace -ra -- $unquoted'(?<!\$)\(' '\$(' $line | string collect)
    end

    # Prints the name and the body of the first alias on standard input that is not among the arguments.
    function _guardfs_first_alias
        while read -l name
            not contains -- $name $argv; and functions -q -- $name; or continue
            set -l body (functions --details --verbose -- $name)[5]
            if set body (string replace -rf -- '^alias [^ =]+[ =]' '' $body)
                printf '%s\n' $name (string replace -a -- '\\\\' '\\' $body)
                return 0
            end
        end
        return 1
    end

    # Succeeds if the key may do what it did before.
    function _guardfs_check
        # The same keys end a `read`.
        set -q _guardfs_running; and return 0
        set -l line (_guardfs_expand_abbreviation | string collect)
        if test -z "$line"
            commandline --is-valid; or return 0
            set line (commandline | string collect)
        end
        _guardfs_reenter
        if not test -x $_guardfs_program
            set -q _guardfs_gone; or set -g _guardfs_gone untold
            return 0
        end
        set -e _guardfs_gone
        set line (_guardfs_translate $line | string collect)

        # guardfs may speak, so the cursor waits below the line. Scrolling first keeps its saved place true.
        set -l below (math (count (commandline)) - (commandline --line) + 1)
        set -l addressable (string match -v dumb -- "$TERM")
        test -n "$addressable"; and printf %s (string repeat -n $below \eD) \e\[{$below}A \e7 (string repeat -n $below \eD) \r
        # fish goes back to its own modes when the binding returns.
        command stty icanon echo icrnl </dev/tty
        # Ctrl-C would end this function too, if fish had no handler or saw a command die of it.
        function _guardfs_interrupted --on-signal INT
        end
        printf %s $line | /bin/sh -c 'trap echo INT; "$@" || exit 1' sh $_guardfs_program hook shell pre $fish_pid
        set -l verdict $pipestatus[2]
        functions --erase _guardfs_interrupted
        test $verdict = 0; or return 1
        test -n "$addressable"; and printf \e8
        set -g _guardfs_owed
        return 0
    end

    # The arguments are what the key was bound to.
    function _guardfs_key
        if _guardfs_check
            for action in $argv
                if contains -- $action (bind --function-names)
                    commandline -f $action
                else
                    eval $action
                end
            end
        else
            # A repaint climbs over as many rows as the prompt and the line had.
            set -l prompt (fish_prompt)
            set -l rows (math (count $prompt) - 2)
            for width in (commandline --cut-at-cursor | string length --visible)
                set rows (math --scale 0 "$rows + 1 + floor(($width + $(string length --visible -- "$prompt[-1]")) / $COLUMNS)")
            end
            test $rows -gt 0; and printf %s (string repeat -n $rows \eD)
            # The line is not in history, so it goes where Ctrl-Y finds it.
            commandline -f beginning-of-buffer begin-selection end-of-buffer kill-selection end-selection repaint
        end
    end

    # Wraps Enter, and each other key that executes. Bindings change with the mode and with plugins.
    function _guardfs_bind
        for binding in (bind | string match -re ' (?:\\\\[rn]|enter|ctrl-[jm]|execute)(?: |$)' | string match -v '*_guardfs_key*')
            set -e _flag_preset _flag_k _flag_M _flag_m # argparse leaves those of the last round
            printf '%s\n' $binding | read --local --list --tokenize words
            argparse preset k M= m= -- $words[2..] 2>/dev/null; or continue
            test "$_flag_M" = paste; and continue
            contains -- execute $argv[2..]; or contains -- $argv[1] \r \n enter ctrl-j ctrl-m; or continue
            set -l level --user
            set -q _flag_preset; and set level --preset
            bind $level $_flag_k -M$_flag_M -m$_flag_m -- $argv[1] "_guardfs_key $(string escape -- $argv[2..] | string join ' ')"
        end
    end

    function _guardfs_preexec --on-event fish_preexec
        set -g _guardfs_running
        # A question that was answered is still on the rows where the output will go.
        set -q _guardfs_owed; and test "$TERM" != dumb; and printf '\e[J'
        if test "$_guardfs_gone" = untold
            set -g _guardfs_gone told
            echo "guardfs: $(string escape -- $_guardfs_program) is gone, so lines are not checked" >&2
        else if not set -q _guardfs_gone; and not set -q _guardfs_owed
            echo "guardfs: this line was not checked, since a key binding ran it by itself" >&2
        end
    end

    function _guardfs_prompt --on-event fish_prompt
        if set -q _guardfs_owed; and test -x $_guardfs_program
            $_guardfs_program hook shell post $fish_pid </dev/null
        end
        set -e _guardfs_owed
        set -e _guardfs_running
        _guardfs_bind
    end
end

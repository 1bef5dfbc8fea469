# shellcheck shell=bash disable=SC2016
#
# Has an interactive bash check each line with guardfs before it runs.
#
# The check runs from PS0, which bash expands once it has read a whole command and before it runs
# any of it. A DEBUG trap comes too late for `( ... ) > file`, and other tools want it for themselves.
# PS0 is not told the command, and history omits some, so the keys that accept a line record it first.
# PS0 can only start subshells. What must happen in the shell itself is done by a trap on SIGURG,
# which nothing else uses and which is harmless if the trap is lost.

if [[ $- != *i* ]]; then
	:
elif ((BASH_VERSINFO[0] * 100 + BASH_VERSINFO[1] < 501)); then
	# An older one takes PROMPT_COMMAND as a string, and runs it between the commands of a paste.
	builtin echo "guardfs: lines are not checked, since that needs bash 5.1 or later" >&2
else
	_guardfs_program='@PROGRAM@'

	# A second load may come in the middle of a line, whose state must last until the prompt.
	if [[ -z ${_guardfs_ps0-} ]]; then
		_guardfs_typed=()  # what was entered since the prompt, each with a newline
		_guardfs_seen=0    # how many of those have been checked
		_guardfs_new=1     # whether the command that is about to run has yet to be checked
		_guardfs_verdict=1 # the sum of the flags below; without RUN, it is a refusal
		_guardfs_owed=0    # whether guardfs waits to hear that a line has ended
		_guardfs_gone=0    # whether the person has been told that guardfs is gone
		_guardfs_rebind=1  # whether a key may accept lines without recording them
	fi
	# ADRIFT: the folder must be entered afresh. UNHOOKED: PROMPT_COMMAND has lost our hook.
	_guardfs_RUN=1 _guardfs_CHECKED=2 _guardfs_ADRIFT=4 _guardfs_UNHOOKED=8 _guardfs_GONE=16 _guardfs_UNRECORDED=32

	# These expand to nothing. A new line is refused until its check says otherwise, and the signal has
	# a subshell of its own, so a check that is killed refuses. The later commands of a paste are not new.
	_guardfs_ps0='${_guardfs_program+${_guardfs_program:0:$((_guardfs_new = _guardfs_seen == 0 || _guardfs_seen < ${#_guardfs_typed[@]},'
	_guardfs_ps0+=' _guardfs_seen = ${#_guardfs_typed[@]}, _guardfs_verdict *= 1 - _guardfs_new, 0))}'
	_guardfs_ps0+='${_guardfs_program:0:$((_guardfs_verdict = $(_guardfs_check) + 0, _guardfs_owed |= _guardfs_verdict & _guardfs_CHECKED, 0))}'
	# After Ctrl-C, the idle subshell has bash notice before the next one could send a second interrupt.
	_guardfs_ps0+='${_guardfs_program[_guardfs_verdict]+`:`}`_guardfs_signal`}'

	# Other tools take the first DEBUG trap after the prompt for the start of the person's command.
	# Defining a function is the one command that fires none, so these two work in its redirections.
	_guardfs_watch='{ _guardfs_nothing() { :; }; } 2>/dev/null <"${PS0:+/dev/null${PS0##*"$_guardfs_ps0"$_guardfs_after}}" || _guardfs_attach'
	# At a continuation prompt this is parsed in the state of the unfinished command, where the wrong
	# token can crash or hang bash. The first line leaves the state of a case pattern. After =~ nothing
	# can, but there the brackets in the comments make one word of the rest, which records all the same.
	_guardfs_record='_guardfs_nothing() (:)#(
		{ _guardfs_nothing() { :; }; } <<<${_guardfs_typed[${#_guardfs_typed[@]}]:=$READLINE_LINE$_guardfs_newline} #)'
	_guardfs_newline=$'\n'

	# Succeeds if the shell's folder lies beneath a mount, or in one that has gone. A folder that
	# was only moved is still the one that the person means.
	_guardfs_adrift() {
		[[ ! . -ef $PWD && -d $PWD && ! . -ef $(command env pwd -P 2>/dev/null) ]]
	}

	_guardfs_reenter() {
		local OLDPWD
		builtin cd -- "$PWD" || return
	}

	# Prints the newest entry of history.
	_guardfs_newest() {
		local entry
		entry=$(HISTTIMEFORMAT='' builtin history 1)
		[[ $entry =~ ^\ *[0-9]+[\ *]\ (.*) ]] && builtin printf '%s\n' "${BASH_REMATCH[1]}"
	}

	# `history -p` drops the newest entry exactly when that is the command being run.
	_guardfs_in_history() {
		[[ $(builtin history 1) != "$(builtin history -p '' >/dev/null 2>&1 && builtin history 1)" ]]
	}

	# Prints $1 after history expansion.
	_guardfs_expand_history() {
		local marks=${histchars:-'!^'} line expanded
		if [[ $- != *H* || ! -o history || $1 != *["${marks:0:2}"]* ]]; then
			builtin printf '%s\n' "$1"
		elif [[ ${_guardfs_typed[*]%$'\n'} != *$'\n'* ]] && builtin shopt -q cmdhist && _guardfs_in_history; then
			_guardfs_newest
		else
			while IFS= builtin read -r line; do
				expanded=$(builtin history -p -- "$line" 2>/dev/null) || expanded=$line
				builtin printf '%s\n' "$expanded"
				[[ ${_guardfs_typed[*]%$'\n'} != *$'\n'* ]] || builtin history -s -- "$expanded"
			done <<<"$1"
		fi
	}

	# Prints $1 as bash has parsed it, by making it the body of a function. A stray } would end that
	# body and run the rest, so it must first parse between `then` and `fi`, behind an exit.
	_guardfs_parsed() {
		(builtin eval "builtin exit 0; if :; then $1"$'\n\nfi') &&
			builtin eval "_guardfs_body() { $1"$'\n\n}' && builtin declare -f _guardfs_body
	} 2>/dev/null

	# Prints $1 with its aliases expanded, or as typed if it uses none.
	_guardfs_expand_aliases() {
		local name parsed
		for name in "${!BASH_ALIASES[@]}"; do
			[[ $1 == *"$name"* ]] || continue
			if parsed=$(_guardfs_parsed "$1") && [[ $parsed != "$(builtin shopt -u expand_aliases && _guardfs_parsed "$1")" ]]; then
				parsed=${parsed#*$'{ \n    '}
				builtin set -- "${parsed%$'\n}'}"
			fi
			break
		done
		builtin printf '%s\n' "$1"
	}

	# Prints the verdict on the command that is about to run. It has a subshell to itself.
	_guardfs_check() {
		builtin trap - DEBUG ERR RETURN
		builtin set +euvx
		local IFS='' line flags=0
		if ((!_guardfs_new)) && [[ ${PROMPT_COMMAND[*]} == *_guardfs_prompt* ]]; then
			builtin echo $((_guardfs_verdict & (_guardfs_RUN | _guardfs_GONE)))
			return
		fi
		[[ ${PROMPT_COMMAND[*]} == *_guardfs_prompt* ]] || ((flags |= _guardfs_UNHOOKED))
		# Where the trap may be lost, guardfs must see the folder that the line will really run in.
		if [[ ${PS0##*"$_guardfs_ps0"} != *'$('* ]] && _guardfs_adrift && _guardfs_reenter 2>/dev/null; then
			((flags |= _guardfs_ADRIFT))
		fi
		if [[ ! -x $_guardfs_program ]]; then
			((_guardfs_gone)) || builtin printf 'guardfs: %q is gone, so lines are not checked\n' "$_guardfs_program" >&2
			builtin echo $((flags | _guardfs_RUN | _guardfs_GONE))
			return
		fi
		if ((${#_guardfs_typed[@]} > 0)); then
			line=$(_guardfs_expand_history "${_guardfs_typed[*]}")
		else
			((flags |= _guardfs_UNRECORDED))
			line=$(_guardfs_newest)
			_guardfs_in_history ||
				builtin echo "guardfs: neither the line editor nor history has this line, so the last one in history is checked instead" >&2
		fi
		line=$(_guardfs_expand_aliases "$line")
		if builtin printf %s "$line" | "$_guardfs_program" hook shell pre $$ >&2 || ((PIPESTATUS[1] == 0)); then
			((flags |= _guardfs_RUN | _guardfs_CHECKED))
		fi
		builtin echo "$flags"
	}

	# An interrupt makes bash drop the command, unless it is trapped or ignored.
	_guardfs_signal() {
		if ((!(_guardfs_verdict & _guardfs_RUN))) && [[ -z $(builtin trap -p INT) ]]; then
			builtin kill -INT $$
		elif ((!(_guardfs_verdict & _guardfs_RUN) || _guardfs_verdict & (_guardfs_ADRIFT | _guardfs_UNHOOKED))); then
			builtin kill -URG $$
		fi
	}

	# Carries out the verdict in the shell itself. Its argument is there to leave $_ as it was.
	_guardfs_act() {
		if ((_guardfs_verdict & _guardfs_UNHOOKED)); then
			_guardfs_attach
		fi
		if ((_guardfs_verdict & _guardfs_ADRIFT)); then
			_guardfs_reenter || _guardfs_verdict=0
		fi
		if ((!(_guardfs_verdict & _guardfs_RUN))); then
			# "Too many arguments" is the one error that sends bash from a trap straight to its prompt.
			builtin shift 0 0 2>/dev/null
		fi
	}

	# Has each key that accepts a line record it first. Other tools' macros end in one of these keys.
	_guardfs_bind() {
		[[ -o emacs || -o vi ]] || return 0
		local keymap binding index own='\C-x\C-_'
		local actions=(accept-line operate-and-get-next vi-eof-maybe) record=$_guardfs_record
		builtin shopt -q interactive_comments || record='_guardfs_typed+=("$READLINE_LINE$_guardfs_newline")'
		for keymap in emacs vi-insert vi-command; do
			builtin bind -m "$keymap" -x "\"${own}r\": $record"
			while IFS= builtin read -r binding; do
				for index in "${!actions[@]}"; do
					if [[ $binding == \"*"\": ${actions[index]}" && $binding != "\"$own"* ]]; then
						builtin bind -m "$keymap" "\"$own$index\": ${actions[index]}"
						builtin bind -m "$keymap" "${binding%: *}: \"${own}r$own$index\""
					fi
				done
			done <<<"$(builtin bind -m "$keymap" -p)"
		done
	}

	# Puts in place whatever is missing: a later line of the startup file may have replaced it.
	_guardfs_attach() {
		builtin trap '_guardfs_act "$_"' URG
		builtin shopt -s promptvars
		# Ours goes last, and ends in backquotes: bash 5.2 misreads a trap that falls due while it parses $(...).
		PS0=${PS0-}
		PS0=${PS0//"$_guardfs_ps0"/}$_guardfs_ps0
		if [[ ${PROMPT_COMMAND[*]-} != *_guardfs_prompt* ]]; then
			# The && keeps a failed command's status from firing an ERR trap a second time.
			PROMPT_COMMAND='_guardfs_prompt "$_" && : "$_"'${PROMPT_COMMAND:+$'\n'$PROMPT_COMMAND}
		fi
		# With SIGINT trapped, refusals rest on our trap, so then nothing at all may follow.
		_guardfs_after='*'
		[[ -z $(builtin trap -p INT) ]] || _guardfs_after=
		# An element of its own outlives PROMPT_COMMAND=text.
		if [[ ${PROMPT_COMMAND[*]} != *"$_guardfs_watch" ]]; then
			local hook others=()
			for hook in "${PROMPT_COMMAND[@]}"; do
				[[ $hook == "$_guardfs_watch" ]] || others+=("$hook")
			done
			PROMPT_COMMAND=("${others[@]}" "$_guardfs_watch")
		fi
	}

	_guardfs_prompt() {
		local status=$?
		if ((_guardfs_owed)) && [[ -x $_guardfs_program ]]; then
			"$_guardfs_program" hook shell post $$ </dev/null || :
		fi
		if ((_guardfs_verdict)); then
			_guardfs_gone=$((_guardfs_verdict & _guardfs_GONE))
		fi
		if ((_guardfs_rebind || _guardfs_verdict & _guardfs_UNRECORDED)); then
			_guardfs_bind
		fi
		! _guardfs_adrift || _guardfs_reenter 2>/dev/null || :
		_guardfs_attach
		_guardfs_typed=() _guardfs_seen=0 _guardfs_owed=0 _guardfs_rebind=0
		_guardfs_verdict=$((_guardfs_RUN | _guardfs_gone))
		return "$status"
	}

	_guardfs_attach
	_guardfs_bind
fi

# Has an interactive zsh check each line with guardfs before it runs.
#
# The check is a preexec hook, which sees a whole line or paste, whichever widget accepted it, with
# history and aliases expanded. A hook's status is ignored, so it refuses by interrupting the shell.

if [[ -o interactive ]]; then
	typeset -g _guardfs_program='@PROGRAM@'
	typeset -gi _guardfs_owed _guardfs_gone

	# Enters the shell's folder afresh if it lies beneath a mount, or in one that has gone. A folder
	# that was only moved is still the one that the person means.
	function _guardfs_reenter {
		[[ ! . -ef $PWD && -d $PWD && ! . -ef "$(command env pwd -P 2>/dev/null)" ]] || return 0
		local here=$PWD previous=$OLDPWD
		builtin cd -q -- $here 2>/dev/null || return 0
		# `cd -` goes by where the shell has really been, whatever OLDPWD is set to.
		builtin cd -q -- $previous 2>/dev/null
		builtin cd -q -- $here
	}

	# Succeeds if the line may run. It is given as typed, and as zsh has parsed it.
	function _guardfs_check {
		local comments=$options[interactivecomments]
		builtin emulate -L zsh -o extendedglob
		_guardfs_reenter || return
		if [[ ! -x $_guardfs_program ]]; then
			((_guardfs_gone)) || builtin print -ru2 -- "guardfs: ${(q)_guardfs_program} is gone, so lines are not checked"
			_guardfs_gone=1
			return 0
		fi
		_guardfs_gone=0
		local line=${1:-$2} word match mbegin mend
		for word in ${(z)1}; do
			if [[ $word == \#* && $comments == off ]]; then
				# What guardfs would skip as a comment is run here.
				line=${2//(#b)((#s)|[[:space:]])\#/$match[1]\\#}
				break
			elif ((${+aliases[$word]} || ${+galiases[$word]} || ${+saliases[${word:e}]})); then
				line=$2
			fi
		done
		builtin print -rn -- $line | $_guardfs_program hook shell pre $$ || return
		_guardfs_owed=1
	}

	function _guardfs_preexec {
		builtin setopt localoptions localtraps noerrexit noerrreturn
		# This also stands in for the person's own trap, which could let the line go on after Ctrl-C.
		function TRAPINT { return 130; }
		_guardfs_check "${1-}" "${3-}" || builtin kill -INT $$
	}

	function _guardfs_precmd {
		builtin emulate -L zsh
		if ((_guardfs_owed)) && [[ -x $_guardfs_program ]]; then
			$_guardfs_program hook shell post $$ </dev/null
		fi
		_guardfs_owed=0
		_guardfs_attach
	}

	# Ours go first, since an error in one hook skips the rest.
	function _guardfs_attach {
		builtin emulate -L zsh
		typeset -ga preexec_functions precmd_functions
		preexec_functions=(_guardfs_preexec ${preexec_functions:#_guardfs_preexec})
		precmd_functions=(_guardfs_precmd ${precmd_functions:#_guardfs_precmd})
	}

	_guardfs_attach
fi

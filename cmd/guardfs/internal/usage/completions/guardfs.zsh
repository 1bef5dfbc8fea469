#compdef guardfs
# Completion of guardfs for zsh. compadd quotes the answers, and nothing here evaluates them.

_guardfs() {
	local line="${(j: :)words[1,CURRENT-1]} $QIPREFIX$IPREFIX$PREFIX" result=1
	local -a answer choices folders files expl
	answer=(${(0)"$(command guardfs completion --answer -- zsh "$line" 2>/dev/null)"})
	choices=("${(@)answer[2,-1]}")
	[[ $PREFIX == --*=* ]] && compset -P 1 '*='
	case $answer[1] in
	words) _describe -V guardfs choices && result=0 ;;
	kept)
		compset -P '*/'
		folders=(${(M)choices:#*/}) files=(${choices:#*/})
		_wanted kept-folders expl 'kept folder' compadd -S '' -a folders && result=0
		_wanted kept-files expl 'kept file' compadd -a files && result=0
		;;
	files) _files && result=0 ;;
	folders) _files -/ && result=0 ;;
	programs) _command_names -e && result=0 ;;
	esac
	return result
}

# As a file on fpath, this is the body of the function, and its first call has to complete as well.
if [[ $funcstack[1] == _guardfs ]]; then
	_guardfs "$@"
else
	(($+functions[compdef])) || { autoload -Uz compinit && compinit -i; }
	compdef _guardfs guardfs
fi

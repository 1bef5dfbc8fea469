# shellcheck shell=bash
# Completion of guardfs for bash 4.4 and later. guardfs quotes the answers, and nothing here evaluates them.

_guardfs_complete() {
	local answer
	mapfile -d '' answer < <(command guardfs completion --answer -- bash "${COMP_LINE:0:COMP_POINT}" "$2" "$COMP_TYPE" 2>/dev/null)
	COMPREPLY=("${answer[@]:1}")
	case ${answer[0]-} in
	unfinished) compopt -o nospace ;;
	listing) compopt -o nosort ;;
	files) compopt -o default ;;
	folders) compopt -o dirnames ;;
	programs)
		compopt -o filenames
		mapfile -t COMPREPLY < <(compgen -c -- "$2")
		;;
	esac
}

complete -F _guardfs_complete guardfs

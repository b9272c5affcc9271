# shellcheck shell=bash
# Bash completion for dverbs. The commands, options and choices come from its own help.

# Prints the names in the first column of the table that a command line prints.
_dverbs_names() {
	"$@" 2>&1 | sed -n 's/^  \([a-z][a-z0-9_-]*\).*/\1/p'
}

# Takes the program, its command and an option. Fails unless the option takes a value.
_dverbs_values() {
	local value

	value=$("$1" "$2" --help 2>/dev/null | grep -o -e "$3 [A-Za-z0-9|]*" | head -n 1)
	case ${value#* } in
	"") return 1 ;;
	PROFILE) _dverbs_names "$1" run --sim help ;;
	KIND) _dverbs_names "$1" run --sim efa --fault help ;;
	FILE | DIR) echo FILE ;;
	*'|'*) tr '|' ' ' <<<"${value#* }" ;;
	esac
}

_dverbs() {
	local cur prev words cword choices i

	_init_completion || return
	for ((i = 2; i < cword; i++)); do
		if [[ ${words[i]} == -- && ${words[1]} == run ]]; then
			_command_offset $((i + 1))
			return
		fi
	done
	if ((cword == 1)); then
		choices="$(_dverbs_names "$1" --help) --help --version"
	elif [[ $prev != --* ]] || ! choices=$(_dverbs_values "$1" "${words[1]}" "$prev"); then
		choices="--help $("$1" "${words[1]}" --help 2>/dev/null | grep -o -e '--[a-z][a-z-]*')"
	fi
	if [[ $choices == FILE ]]; then
		_filedir
		return
	fi
	# Only the last item of a list is completed.
	mapfile -t COMPREPLY < <(compgen -P "${cur%"${cur##*,}"}" -W "$choices" -- "${cur##*,}" | sort -u)
}

complete -F _dverbs dverbs

# bash completion for perfctl. Commands and options come from its help, and labels from the running perfd.
# shellcheck shell=bash

# Offers those lines of the input that start with $current. Names from profiled processes are never expanded,
# as compgen -W would, and they are quoted for the command line.
_perfctl_offer() {
        local line
        while IFS= read -r line; do
                line=${1-}$line
                [[ $line == "$current"* ]] || continue
                printf -v line %q "${line:${#settled}}"
                COMPREPLY+=("${line//\\,/,}")
        done
}

_perfctl_ask() {
        "${COMP_WORDS[0]/#\~/$HOME}" "${socket[@]}" "$@" 2>/dev/null
}

_perfctl_options() {
        local help
        help=$(_perfctl_ask ${command:+"$command"} --help)
        sed -nE 's/^  (-.,|   ) (--[a-z-]+).*/\2/p' <<<"$help"
        [[ $help != *"Every label"* ]] || _perfctl_ask labels | sed 's/_/-/g; s/^/--/'
}

_perfctl_value() {
        local label=${1#--}
        case $1 in
        --socket | --output | -o) compopt -o default 2>/dev/null ;;
        --format) _perfctl_offer < <(_perfctl_ask "$command" --help | sed -n 's/, /\n/g; s/^Formats: //p') ;;
        --event | -e) _perfctl_offer < <(_perfctl_ask events) ;;
        --by) _perfctl_offer "${current%"${current##*,}"}" < <(_perfctl_ask labels) ;;
        --*) _perfctl_offer < <(_perfctl_ask labels "${label//-/_}" --from -10m) ;;
        esac
}

_perfctl_probe() {
        case $verb in
        '') _perfctl_offer < <(printf '%s\n' list add remove) ;;
        add)
                compopt -o nospace 2>/dev/null
                _perfctl_offer < <(printf '%s:\n' uprobe uretprobe kprobe kretprobe tracepoint function)
                ;;
        remove) _perfctl_offer < <(_perfctl_ask probe list | sed '1d; s/ .*//') ;;
        esac
}

_perfctl() {
        local words=() socket=() command='' verb='' option='' word i
        local flags=' --json --help -h --version --lines --plumbing --stacks --record '
        COMPREPLY=()

        # bash splits words at colons and equals signs, and replaces only the last piece.
        for ((i = 1; i <= COMP_CWORD; i++)); do
                word=${COMP_WORDS[i]}
                if [[ $i -gt 1 && ($word == : || ${COMP_WORDS[i - 1]} == :) ]]; then
                        words[-1]+=$word
                elif [[ $word != = || $i -eq $COMP_CWORD ]]; then
                        words+=("${word#=}")
                fi
        done
        local current=${words[-1]}
        local settled=${current%"${current##*:}"}

        for word in "${words[@]::${#words[@]}-1}"; do
                if [[ $option ]]; then
                        [[ $option != --socket ]] || socket=(--socket "$word")
                        option=
                elif [[ $word == -* ]]; then
                        [[ $flags == *" $word "* ]] || option=$word
                else
                        verb=${verb:-${command:+$word}}
                        command=${command:-$word}
                fi
        done

        if [[ $option ]]; then
                _perfctl_value "$option"
        elif [[ ! $command && $current != -* ]]; then
                _perfctl_offer < <(_perfctl_ask --help | sed -nE 's/^  ([a-z]+) .*/\1/p')
        elif [[ $command == labels && $current != -* ]]; then
                _perfctl_offer < <(_perfctl_ask labels)
        elif [[ $command == probe && $current != -* ]]; then
                _perfctl_probe
        else
                _perfctl_offer < <(_perfctl_options)
        fi
}

complete -F _perfctl perfctl

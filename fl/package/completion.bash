# Bash completion for vfl. Where it offers nothing, the shell completes a file's name.
# shellcheck shell=bash

_vfl() {
    local word=${COMP_WORDS[COMP_CWORD]} before=${COMP_WORDS[COMP_CWORD - 1]} offers=

    if ((COMP_CWORD == 1)); then
        offers="train predict serve match host check fit experiment benchmark bench identity paillier --help --version"
    else
        case ${COMP_WORDS[1]}:$before:$word in
        bench:--device:*) offers="auto cpu gpu reference" ;;
        paillier:--device:*) offers="auto cpu gpu" ;;
        benchmark:--link:*) offers="1Gbit/s,40ms" ;;
        *:--key-bits:*) offers="2048 3072 4096" ;;
        paillier:paillier:*) offers="keygen encrypt decrypt add multiply" ;;
        paillier:*:-*) [[ ${COMP_WORDS[2]} == keygen ]] && offers=--key-bits || offers=--device ;;
        train:*:-*) offers="--set --resume --party" ;;
        serve:*:-*) offers="--set --party --http" ;;
        match:*:-*) offers="--count --set --party" ;;
        fit:*:-*) offers="--set" ;;
        predict:*:-* | check:*:-*) offers="--set --party" ;;
        benchmark:*:-*) offers="--link --data --rows --repeats --set --program --folder" ;;
        bench:*:-*) offers="--device --key-bits --json" ;;
        esac
    fi
    mapfile -t COMPREPLY < <(compgen -W "$offers" -- "$word")
}

complete -o default -F _vfl vfl

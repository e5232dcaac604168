#!/bin/sh
# New requests, limits and heap settings from `cgsight recommend`. Each patch starts a rollout.
#
#   sh THIS_FILE [--context NAME] [--dry-run] [--undo]
#
# --dry-run has the API server check each patch and store none. --undo puts the old values back.
set -eu

made_for='@CLUSTER@'
context='' dry_run=none undo=false
while [ $# -gt 0 ]; do
    case $1 in
    --context) context=${2:?--context takes a name} && shift ;;
    --dry-run) dry_run=server ;;
    --undo) undo=true ;;
    *) echo "usage: sh $0 [--context NAME] [--dry-run] [--undo]" >&2 && exit 2 ;;
    esac
    shift
done

if [ -z "$context" ]; then
    if [ -z "$made_for" ]; then
        echo "The history did not name its cluster. Name the context with --context." >&2
        exit 2
    fi
    context=$(command kubectl config current-context)
    if [ "$context" != "$made_for" ]; then
        echo "This is for $made_for, but the current context is $context." >&2
        echo "Switch to it, or name the right context with --context." >&2
        exit 2
    fi
fi

echo "Context: $context. Dry run: $dry_run. Undo: $undo." >&2
kubectl() { command kubectl "$@" --context "$context" --dry-run="$dry_run"; }

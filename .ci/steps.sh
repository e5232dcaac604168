# shellcheck shell=bash
# Timed steps, in the foreground or beside it. Sourced by .ci/run, which sets $work.

: "${work:?}"
declare -A started

clock() { printf '%d:%02d' $(($1 / 60)) $(($1 % 60)); }

# step NAME COMMAND…
step() {
    local from=$SECONDS
    printf '\n== %s %s\n' "$(clock $from)" "$1"
    "${@:2}"
    printf '%6s %6s  %s\n' "$(clock $from)" "$(clock $((SECONDS - from)))" "$1" >>"$work/times"
}

# check NAME PROGRAM…: a step that nothing later depends on, so that one run shows every failure.
check() { step "$1" note_failure "$@"; }
note_failure() { "${@:2}" || echo "$1" >>"$work/broken"; }

# beside JOB COMMAND…: starts it in a process group of its own, and keeps its output for `finish JOB`.
beside() {
    set -m
    "${@:2}" >"$work/$1.log" 2>&1 </dev/null &
    set +m
    started[$1]=$!
}

# idly PROGRAM…: for what nothing waits for, on the CPU that the rest leaves idle.
# It needs a session of its own, since the kernel shares the CPU between sessions first.
idly() {
    # shellcheck disable=SC2016 # for the inner shell
    setsid --wait setpriv --pdeathsig TERM \
        sh -c '{ echo 19 >/proc/self/autogroup; } 2>/dev/null; exec nice -n 19 "$@"' sh "$@"
}

finish() {
    local status=0
    wait "${started[$1]}" || status=$?
    unset "started[$1]"
    cat "$work/$1.log"
    return $status
}

stop_jobs() {
    local job
    for job in "${!started[@]}"; do
        kill -- "-${started[$job]}" 2>/dev/null || true
        finish "$job" || true
    done
}

print_times() {
    printf '\n%6s %6s  %s\n' start took step
    sort -n "$work/times"
    printf '%6s %6s  %s\n' '' "$(clock $SECONDS)" 'in all'
}

#!/usr/bin/env bash
# What all commands share, and what dverbs run does to its command. tests/sim has its options.
# shellcheck source=tests/tools/expect.sh
. "$(dirname "$0")/expect.sh"
cd "$scratch"

expect 0 '^dverbs [0-9]+\.[0-9]+\.[0-9]+$' --version
expect 0 'DVERBS_VERBOSE' help
expect 2 '^  explain '
expect 2 "no command 'inf'" inf
for command in $("$DVERBS" --help | sed -n 's/^  \([a-z]*\) .*/\1/p'); do
	expect 0 "^usage: dverbs $command" "${command^^}" --help
	expect 2 "^dverbs: unrecognized option '--what'" "$command" --what
done
refuses 'could not be written' sh -c "$DVERBS explain 12 >/dev/full"

# A preload of the user's own stays, behind ours, through nested runs.
LD_PRELOAD=${LD_PRELOAD:+$LD_PRELOAD:}libm.so.6 expect 0 '/libmlx5\.so\.1:(.*asan.*:)?libm\.so\.6$' \
	run -- "$DVERBS" run -- printenv LD_PRELOAD
expect 0 '^$' run -- "$DVERBS" run --provider stock -- printenv LD_PRELOAD
ASAN_OPTIONS=verbosity=0 expect 0 '^verify_asan_link_order=0:verbosity=0$' run -- printenv ASAN_OPTIONS
expect 0 allregs-at-mem-access run --sim efa --strict -- printenv VALGRIND_OPTS
expect 1 '' run --sim efa --seed 7 -- "$DVERBS" run --sim efa -- printenv DVERBS_SIM_SEED

# A command that outlives its simulator is ended, whatever signals it ignores.
# shellcheck disable=SC2016 # the inner shell expands it
TMPDIR=$scratch expect 125 'simulator died' run --sim efa -- \
	sh -c 'trap "" TERM; kill -KILL $DVERBS_SIM_PID; sleep 60 >&- 2>&- & echo $! >pid; wait; rm pid'
kill -KILL "$(<pid)"

mkdir -p 'a b/bin' 'a b/lib/preload'
cp "$DVERBS" 'a b/bin'
libraries=$(dirname "$DVERBS")/../lib
LD_LIBRARY_PATH=$libraries DVERBS='a b/bin/dverbs' expect 125 'missing from this' run -- true
touch 'a b'/lib/{dverbs-sim,preload/libefa.so.1}
LD_LIBRARY_PATH=$libraries DVERBS='a b/bin/dverbs' expect 125 'no space or colon' run -- true

# As the leader of its session, as under `ssh -t`, it alone is told that the terminal has gone.
mkfifo news
cat >job <<'END'
trap 'echo hung-up >news; exit' HUP
echo started >news
for i in $(seq 300); do sleep 0.1; done
echo left-running >news
END
exec 3<>news
SHELL=/bin/sh script -qc "exec $DVERBS run --sim efa -- sh job" /dev/null </dev/null >/dev/null &
prints started head -n 1 <&3
kill -KILL $!
prints hung-up head -n 1 <&3

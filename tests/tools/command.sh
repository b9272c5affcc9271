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
LD_PRELOAD=${LD_PRELOAD:+$LD_PRELOAD:}libm.so.6 expect 0 '/libmlx5\.so\.1:libm\.so\.6$' \
	run -- "$DVERBS" run -- printenv LD_PRELOAD
expect 0 '^$' run -- "$DVERBS" run --provider stock -- printenv LD_PRELOAD

mkdir -p 'a b/bin' 'a b/lib'
cp "$DVERBS" 'a b/bin'
libraries=$(dirname "$DVERBS")/../lib
LD_LIBRARY_PATH=$libraries DVERBS='a b/bin/dverbs' expect 125 'missing from this' run -- true
touch 'a b'/lib/{dverbs-sim,libefa.so.1}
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

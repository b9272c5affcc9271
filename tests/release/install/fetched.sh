#!/usr/bin/env bash
# Builds another project that gets dverbs with FetchContent.
# shellcheck source=tests/release/install/consumer.sh
. "$(dirname "$0")/consumer.sh"

# A repository of the files as they are now, committed or not.
git=(git --git-dir "$scratch/dverbs.git" -c user.name=test -c user.email=test@dverbs.invalid)
git init --quiet --bare "$scratch/dverbs.git"
"${git[@]}" -C "$checkout" --work-tree . add --all
"${git[@]}" -C "$checkout" --work-tree . commit --quiet --message "The tree"
consume_with_cmake -G Ninja -DDVERBS_GIT="file://$scratch/dverbs.git"

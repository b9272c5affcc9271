#!/bin/sh
# SPDX-License-Identifier: BSD-2-Clause
# usage: play.sh NAME
# Runs one scenario, of the NIC that is simulated, in this very process.
[ -d /sys/class/infiniband/efa_0 ] && program=$EFA_SCENARIOS || program=$MLX5_SCENARIOS
CK_RUN_CASE=$1 CK_FORK=no exec "$program"

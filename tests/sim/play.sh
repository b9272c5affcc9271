#!/bin/sh
# SPDX-License-Identifier: BSD-2-Clause
# usage: play.sh NAME
# Runs one client of scenarios.c in this very process.
CK_RUN_CASE=$1 CK_FORK=no exec "$SCENARIOS"

/* SPDX-License-Identifier: BSD-2-Clause */
/* The PCI part of the simulated sysfs. */
#ifndef SIM_CORE_PCI_H
#define SIM_CORE_PCI_H

#include <core/model.h>
#include <core/tree.h>

/*
 * Writes it below the current directory. Each folder of the host's /sys/devices that the tree does
 * not have by then becomes a link to the host's.
 */
void sim_pci_create(void);
/* Valid after that. */
struct sim_text sim_pci_folder(const struct sim_device *device);

#endif

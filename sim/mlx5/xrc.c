/* SPDX-License-Identifier: BSD-2-Clause */
/* XRC domains, which processes share by naming one file, and opening a receive QP in one. */
#include <fcntl.h>
#include <stdlib.h>
#include <unistd.h>

#include <core/process.h>

#include "queues.h"

struct mlx5_domain {
	uint32_t handles;
	/* Held open, so that no other file gets its inode number. -1 for a private domain. */
	int file;
	struct stat status;
	struct list link;
};

struct domain_handle {
	struct sim_object object;
	struct mlx5_domain *domain;
};

struct mlx5_domain *mlx5_domain_of(const struct sim_object *xrcd)
{
	return xrcd ? ((const struct domain_handle *)xrcd)->domain : NULL;
}

static void release_domain(struct sim_object *object)
{
	struct mlx5_domain *domain = mlx5_domain_of(object);

	if (--domain->handles)
		return;
	if (domain->file >= 0)
		close(domain->file);
	list_remove(&domain->link);
	free(domain);
}

static struct mlx5_domain *find_domain(const struct mlx5_device *device, const struct stat *status)
{
	LIST_FOR_EACH(domain, &device->domains, struct mlx5_domain, link) {
		if (domain->status.st_ino == status->st_ino &&
		    domain->status.st_dev == status->st_dev)
			return domain;
	}
	return NULL;
}

static int open_xrcd(struct sim_call *call)
{
	const struct ib_uverbs_open_xrcd *command = sim_request(call, ib_uverbs_open_xrcd);
	struct mlx5_device *device = mlx5_device(call->device);
	struct mlx5_domain *domain = NULL;
	struct stat status = { 0 };
	struct domain_handle *handle;
	int fd = command->fd;

	sim_note(call, "{s:b, s:i}", "shared", fd != -1, "oflags", command->oflags);
	if (fd != -1) {
		if (sim_process_stat_fd(call->process, fd, &status))
			return EBADF;
		domain = find_domain(device, &status);
		if (!domain && !(command->oflags & O_CREAT))
			return EAGAIN;
		if (domain && command->oflags & O_EXCL)
			return EINVAL;
	}
	if (!domain) {
		domain = sim_alloc(sizeof(*domain));
		domain->file = fd == -1 ? -1 : sim_process_open_fd(call->process, fd, O_PATH);
		domain->status = status;
		list_append(&device->domains, &domain->link);
	}
	domain->handles++;
	handle = sim_object_create(call, UVERBS_OBJECT_XRCD, sizeof(*handle));
	handle->domain = domain;
	handle->object.release = release_domain;
	return sim_respond(call, &handle->object.handle, sizeof(handle->object.handle));
}

static void release_opened_qp(struct sim_object *object)
{
	mlx5_destroy_qp((struct sim_qp *)object);
}

static int open_qp(struct sim_call *call)
{
	const struct ib_uverbs_open_qp *command = sim_request(call, ib_uverbs_open_qp);
	struct sim_object *xrcd = sim_object_find(call, UVERBS_OBJECT_XRCD, command->pd_handle);
	struct mlx5_qp *shared = mlx5_qp_find(mlx5_device(call->device), command->qpn);
	struct ib_uverbs_create_qp_resp reply = { .qpn = command->qpn };
	struct mlx5_qp *qp;

	sim_note(call, "{s:i, s:i}", "xrcd", command->pd_handle, "qpn", command->qpn);
	if (!xrcd || command->qp_type != IB_UVERBS_QPT_XRC_TGT || !shared ||
	    mlx5_domain_of(shared->base.xrcd) != mlx5_domain_of(xrcd))
		return EINVAL;
	qp = sim_object_create(call, UVERBS_OBJECT_QP, sizeof(*qp));
	qp->base.object.user_handle = command->user_handle;
	qp->base.object.release = release_opened_qp;
	qp->base.number = command->qpn;
	qp->base.type = command->qp_type;
	qp->base.xrcd = xrcd;
	qp->transport = MLX5_XRC_RECV;
	sim_object_use(&qp->base.object, xrcd);
	qp->atomic_mode = shared->atomic_mode;
	mlx5_qp_init(qp);
	qp->next_handle = shared->next_handle;
	shared->next_handle = qp;
	reply.qp_handle = qp->base.object.handle;
	return sim_respond(call, &reply, sizeof(reply));
}

const struct sim_command mlx5_xrc_commands[] = {
	{ SIM_PLAIN(open_xrcd, OPEN_XRCD) },
	{ SIM_DESTROY("close_xrcd", UVERBS_OBJECT_XRCD, CLOSE_XRCD) },
	{ SIM_DESTROY_METHOD("close_xrcd", UVERBS_OBJECT_XRCD, UVERBS_METHOD_XRCD_DESTROY, 0) },
	{ SIM_WRITE("open_qp", open_qp, OPEN_QP, sizeof(struct ib_uverbs_open_qp),
		    sizeof(struct ib_uverbs_create_qp_resp)) },
	{ 0 },
};

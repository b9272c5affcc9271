/* SPDX-License-Identifier: BSD-2-Clause */
#include <core/server.h>

#include <err.h>
#include <fcntl.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/mman.h>
#include <unistd.h>

#include <cm/cm.h>
#include <core/loop.h>
#include <core/model.h>
#include <core/pin.h>
#include <core/process.h>
#include <protocol.h>

/* A client process's connection. */
struct client {
	struct sim_watch watch;
	struct sim_process *process;
	bool is_member;
	uint64_t violations_before;
	struct list link;
};

/* An open device node. */
struct node {
	struct sim_watch watch;
	uint64_t inode;
	/* One of these. */
	struct sim_context *context;
	struct cm_channel *channel;
	struct list link;
};

struct answer {
	struct sim_reply reply;
	int fd; /* or -1 */
	bool gives_fd_away;
};

static struct list clients = LIST_INITIALIZER(clients);
static struct list nodes = LIST_INITIALIZER(nodes);
static unsigned int members;

static void close_node(struct sim_watch *watch)
{
	struct node *node = CONTAINER_OF(watch, struct node, watch);

	sim_watch_stop(watch);
	list_remove(&node->link);
	if (node->channel)
		cm_channel_close(node->channel);
	else
		sim_context_close(node->context);
	free(node);
}

static int open_node(uint64_t index, struct answer *answer)
{
	struct sim_device *device = sim_device_at(MIN(index, SIM_MAX_DEVICES));
	struct timespec times[2] = { [1].tv_nsec = index };
	struct stat status;
	struct node *node;
	int ends[2];

	if (!device && index != SIM_CM_NODE)
		return ENOENT;
	if (pipe2(ends, O_CLOEXEC))
		return errno;
	if (fchmod(ends[0], SIM_NODE_MODE & ~S_IFMT) || futimens(ends[0], times) ||
	    fstat(ends[0], &status) || fcntl(ends[1], F_SETFL, O_NONBLOCK))
		sim_die("the simulator cannot mark a pipe as a device node: %m");
	node = sim_alloc(sizeof(*node));
	node->inode = status.st_ino;
	if (device)
		node->context = sim_context_open(device);
	else
		node->channel = cm_channel_open(ends[1], node->inode);
	sim_watch_start(&node->watch, ends[1], false, close_node);
	list_append(nodes.next, &node->link);
	answer->fd = ends[0];
	answer->gives_fd_away = true;
	return 0;
}

/* The list is kept in order of last use. */
static struct node *find_node(uint64_t inode)
{
	LIST_FOR_EACH(node, &nodes, struct node, link) {
		if (node->inode == inode) {
			list_remove(&node->link);
			list_append(nodes.next, &node->link);
			return node;
		}
	}
	return NULL;
}

static void ask_to_pin(struct client *client, struct answer *answer)
{
	const struct sim_pin *pin = sim_pin_wanted(client->process);

	if (!pin)
		return;
	answer->reply = (struct sim_reply){ .action = SIM_PIN,
					    .value = pin->slot,
					    .address = pin->address,
					    .length = pin->length };
}

static int run_command(struct client *client, struct sim_context *context,
		       const struct sim_request *request, struct answer *answer)
{
	struct sim_call call = {
		.context = context,
		.device = context->device,
		.process = client->process,
		.new_fd = -1,
	};
	int err = request->operation == SIM_IOCTL
			  ? sim_call_ioctl(&call, request->address)
			  : sim_call_write(&call, request->address, request->length);

	if (call.new_fd >= 0) {
		answer->reply.action = SIM_INSTALL_FD;
		answer->reply.address = call.new_fd_address;
		answer->fd = call.new_fd;
		answer->gives_fd_away = true;
	} else {
		ask_to_pin(client, answer);
	}
	return err;
}

static int map_region(struct sim_context *context, const struct sim_request *request,
		      struct answer *answer)
{
	const struct sim_model *model = context->device->model;
	uint64_t length = roundup(request->length, page_size());
	const struct sim_region *region;
	int err;

	if (!context->state)
		return EINVAL;
	err = model->mmap ? model->mmap(context, request->address, length) : 0;
	if (err)
		return err;
	region = sim_region_find(context, request->address);
	if (!region || region->length != length)
		return EINVAL;
	if ((region->flags & SIM_REGION_READ_ONLY) && (request->argument & PROT_WRITE))
		return EPERM;
	if (sim_strict && (region->flags & SIM_REGION_DOORBELLS)) {
		answer->reply.action = SIM_MAP_TRAP;
		return 0;
	}
	answer->reply.action = SIM_MAP_FD;
	answer->reply.value = region->file_offset;
	answer->fd = context->region_fd;
	return 0;
}

static int store(const struct client *client, struct sim_context *context,
		 const struct sim_request *request)
{
	struct sim_region *region = sim_region_find(context, request->address);

	if (!region || !request->length || request->length > SIM_MAX_STORE ||
	    !sim_fits(request->argument, request->length, region->length))
		return EINVAL;
	region->process = client->process;
	region->thread = request->thread;
	sim_region_store(region, request->argument, request->bytes, request->length);
	return 0;
}

static int serve_channel(const struct client *client, struct cm_channel *channel,
			 const struct sim_request *request, struct answer *answer)
{
	int err;

	if (request->operation != SIM_WRITE)
		return request->operation == SIM_MMAP ? ENODEV : ENOTTY;
	err = cm_write(channel, client->process, request->address, request->length);
	if (err != EAGAIN)
		return err;
	answer->reply.action = SIM_WAIT;
	return 0;
}

static int serve_node(struct client *client, const struct sim_request *request,
		      struct answer *answer)
{
	struct sim_context *context;
	const struct node *node;

	/* In a kernel, what a file held is free when close() returns. */
	if (request->operation != SIM_STORE)
		sim_loop_notice_closes();
	node = find_node(request->context);
	if (!node)
		return EIO;
	if (node->channel)
		return serve_channel(client, node->channel, request, answer);
	context = node->context;
	switch (request->operation) {
	case SIM_IOCTL:
	case SIM_WRITE:
		return run_command(client, context, request, answer);
	case SIM_MMAP:
		return map_region(context, request, answer);
	case SIM_STORE:
		return store(client, context, request);
	default:
		return EINVAL;
	}
}

static void join(struct client *client)
{
	members += !client->is_member;
	client->is_member = true;
	client->violations_before = sim_violation_count();
}

/* The last member's connection stays open, so that it can wait for this process to be gone. */
static void leave(struct client *client)
{
	if (!client->is_member)
		return;
	client->is_member = false;
	if (--members)
		return;
	if (fcntl(client->watch.fd, F_DUPFD_CLOEXEC, 0) < 0)
		warn("the simulator is short of files");
	LIST_FOR_EACH(node, &nodes, struct node, link)
		close_node(&node->watch);
	sim_loop_quit();
}

static int serve(struct client *client, const struct sim_request *request, struct answer *answer)
{
	switch (request->operation) {
	case SIM_OPEN:
		return open_node(request->address, answer);
	case SIM_JOIN:
		join(client);
		answer->reply.value = getpid();
		return 0;
	case SIM_LEAVE:
		leave(client);
		answer->reply.value = sim_violation_count() - client->violations_before;
		answer->reply.length = members;
		return 0;
	case SIM_PINNED:
		sim_pin_confirm(client->process, request->argument);
		return 0;
	default:
		return serve_node(client, request, answer);
	}
}

static void send_answer(const struct client *client, struct answer *answer)
{
	struct sim_message message;
	struct cmsghdr *control;

	sim_message_init(&message, &answer->reply);
	control = CMSG_FIRSTHDR(&message.header);
	control->cmsg_len = CMSG_LEN(sizeof(int));
	control->cmsg_level = SOL_SOCKET;
	control->cmsg_type = SCM_RIGHTS;
	memcpy(CMSG_DATA(control), &answer->fd, sizeof(int));
	if (answer->fd < 0)
		message.header.msg_controllen = 0;
	if (sendmsg(client->watch.fd, &message.header, MSG_NOSIGNAL | MSG_DONTWAIT) < 0)
		shutdown(client->watch.fd, SHUT_RDWR);
	if (answer->gives_fd_away)
		close(answer->fd);
}

static void drop_client(struct client *client)
{
	leave(client);
	client->process->pid = 0;
	sim_process_release(client->process);
	sim_watch_stop(&client->watch);
	list_remove(&client->link);
	free(client);
}

static void client_spoke(struct sim_watch *watch)
{
	struct client *client = CONTAINER_OF(watch, struct client, watch);
	struct answer answer = { .fd = -1 };
	struct sim_request request;

	if (recv(watch->fd, &request, sizeof(request), MSG_DONTWAIT) != sizeof(request)) {
		drop_client(client);
		return;
	}
	answer.reply.error = serve(client, &request, &answer);
	if (sim_strict)
		sim_tasks_settle();
	sim_trace_flush();
	send_answer(client, &answer);
}

static struct client *add_client(int fd)
{
	struct client *client = sim_alloc(sizeof(*client));
	socklen_t size = sizeof(struct ucred);
	struct ucred peer = { 0 };

	getsockopt(fd, SOL_SOCKET, SO_PEERCRED, &peer, &size);
	client->process = sim_process_create(peer.pid);
	sim_watch_start(&client->watch, fd, true, client_spoke);
	list_append(&clients, &client->link);
	return client;
}

static void accept_client(struct sim_watch *listener)
{
	int fd = accept4(listener->fd, NULL, NULL, SOCK_CLOEXEC);

	if (fd >= 0) {
		add_client(fd);
	} else if (errno == EMFILE) {
		fputs("dverbs: the simulator has too many open files; raise ulimit -Hn\n", stderr);
		/* Cleaning up takes files too, so it is left to the runs. */
		_exit(EXIT_FAILURE);
	}
}

void sim_serve(int listener_fd, int founder_fd)
{
	static struct sim_watch listener;

	sim_watch_start(&listener, listener_fd, true, accept_client);
	join(add_client(founder_fd));
	sim_loop_run();
	LIST_FOR_EACH(client, &clients, struct client, link)
		drop_client(client);
	sim_trace_flush();
}

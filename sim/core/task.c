/* SPDX-License-Identifier: BSD-2-Clause */
#include <core/task.h>

#include <time.h>

static struct list ready = LIST_INITIALIZER(ready);
static size_t ready_count;

/* Tasks that wait for a time: a binary heap, counted from 1. */
static struct sim_task **heap;
static uint32_t heap_count;
static uint32_t heap_size;

uint64_t sim_now_ns(void)
{
	struct timespec now;

	clock_gettime(CLOCK_MONOTONIC, &now);
	return now.tv_sec * 1000 * SIM_MS + now.tv_nsec;
}

static void heap_put(uint32_t position, struct sim_task *task)
{
	heap[position] = task;
	task->heap_position = position;
}

/* Puts @task where it belongs, starting from the vacant @position. */
static void heap_place(uint32_t position, struct sim_task *task)
{
	for (; position > 1 && heap[position / 2]->due_ns > task->due_ns; position /= 2)
		heap_put(position, heap[position / 2]);
	while (2 * position <= heap_count) {
		uint32_t child = 2 * position;

		if (child < heap_count && heap[child + 1]->due_ns < heap[child]->due_ns)
			child++;
		if (heap[child]->due_ns >= task->due_ns)
			break;
		heap_put(position, heap[child]);
		position = child;
	}
	heap_put(position, task);
}

void sim_task_cancel(struct sim_task *task)
{
	if (task->ready) {
		list_remove(&task->link);
		ready_count--;
		task->ready = false;
	} else if (task->heap_position) {
		struct sim_task *last = heap[heap_count--];

		if (last != task)
			heap_place(task->heap_position, last);
		task->heap_position = 0;
	}
}

void sim_task_schedule(struct sim_task *task, uint64_t delay_ns)
{
	uint64_t due_ns;

	if (task->ready)
		return;
	if (!delay_ns) {
		sim_task_cancel(task);
		list_append(&ready, &task->link);
		ready_count++;
		task->ready = true;
		return;
	}
	due_ns = sim_now_ns() + delay_ns;
	if (task->heap_position && task->due_ns <= due_ns)
		return;
	sim_task_cancel(task);
	if (++heap_count >= heap_size) {
		heap_size = 2 * heap_count;
		heap = sim_resize(heap, heap_size * sizeof(void *));
	}
	task->due_ns = due_ns;
	heap_place(heap_count, task);
}

/* A task that schedules itself again waits for the next turn, so that none can starve the rest. */
static bool run_one_turn(void)
{
	bool ran = ready_count;

	for (size_t left = ready_count; left && ready_count; left--) {
		struct sim_task *task = CONTAINER_OF(ready.next, struct sim_task, link);

		sim_task_cancel(task);
		task->run(task);
	}
	return ran;
}

void sim_tasks_run(void)
{
	uint64_t now = heap_count ? sim_now_ns() : 0;

	while (heap_count && heap[1]->due_ns <= now)
		sim_task_schedule(heap[1], 0);
	run_one_turn();
}

void sim_tasks_settle(void)
{
	while (run_one_turn())
		continue;
}

uint64_t sim_tasks_wait_ns(void)
{
	uint64_t now;

	if (ready_count)
		return 0;
	if (!heap_count)
		return UINT64_MAX;
	now = sim_now_ns();
	return heap[1]->due_ns > now ? heap[1]->due_ns - now : 0;
}

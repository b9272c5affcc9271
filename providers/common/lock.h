/* SPDX-License-Identifier: BSD-2-Clause */
/* The spinlock of the data path, inline where pthread's costs two calls. */
#ifndef PROVIDERS_LOCK_H
#define PROVIDERS_LOCK_H

#include <dverbs/hw/barrier.h>

#ifdef __has_feature
#if __has_feature(thread_sanitizer) && !defined(__SANITIZE_THREAD__)
#define __SANITIZE_THREAD__ 1
#endif
#endif

#ifdef __x86_64__
#define SPIN_HINT "pause"
#else
#define SPIN_HINT "yield"
#endif

/* All zeros is unlocked. */
struct spinlock {
	uint32_t held;
};

DV_ALWAYS_INLINE void spin_lock(struct spinlock *lock)
{
#if defined(__x86_64__) && !defined(__SANITIZE_THREAD__)
	bool held;

	__asm__ volatile("lock btsl $0, %0" : "+m"(lock->held), "=@ccc"(held)::"memory");
	/* As a loop in C, the wait would cost every caller a register. */
	if (dv_unlikely(held))
		__asm__ volatile("1: pause; cmpl $0, %0; jne 1b; lock btsl $0, %0; jc 1b"
				 : "+m"(lock->held)::"memory", "cc");
#else
	while (dv_unlikely(__atomic_exchange_n(&lock->held, 1, __ATOMIC_ACQUIRE)))
		while (__atomic_load_n(&lock->held, __ATOMIC_RELAXED))
			__asm__ volatile(SPIN_HINT);
#endif
}

DV_ALWAYS_INLINE void spin_unlock(struct spinlock *lock)
{
	__atomic_store_n(&lock->held, 0, __ATOMIC_RELEASE);
}

DV_ALWAYS_INLINE void lock_if(bool locked, struct spinlock *lock)
{
	if (locked)
		spin_lock(lock);
}

DV_ALWAYS_INLINE void unlock_if(bool locked, struct spinlock *lock)
{
	if (locked)
		spin_unlock(lock);
}

/* Lock before stores to write-combining memory. On x86-64 the locked instruction is the fence. */
DV_ALWAYS_INLINE void spin_lock_wc(struct spinlock *lock)
{
	/* An acquire alone would let the compiler move a doorbell record past that fence. */
	__atomic_signal_fence(__ATOMIC_SEQ_CST);
	spin_lock(lock);
#ifndef __x86_64__
	dv_wc_fence();
#endif
}

/* For a counter with one writer at a time. @order is an __ATOMIC_ constant, for its readers. */
DV_ALWAYS_INLINE void add_in_place(uint32_t *counter, uint32_t amount, int order)
{
#if defined(__x86_64__) && !defined(__SANITIZE_THREAD__)
	/* Compilers make three instructions of the portable form. */
	__asm__ volatile("addl %1, %0" : "+m"(*counter) : "ri"(amount) : "memory", "cc");
#else
	__atomic_store_n(counter, *counter + amount, order);
#endif
}

#endif

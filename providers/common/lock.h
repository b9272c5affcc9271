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

/* All zeros is unlocked. */
struct spinlock {
	uint32_t held;
};

DV_ALWAYS_INLINE bool spin_trylock(struct spinlock *lock)
{
#if defined(__x86_64__) && !defined(__SANITIZE_THREAD__)
	bool was_held;

	/* An exchange needs a register, and two more instructions. */
	__asm__ volatile("lock btsl $0, %0" : "+m"(lock->held), "=@ccc"(was_held)::"memory");
	return !was_held;
#else
	return !__atomic_exchange_n(&lock->held, 1, __ATOMIC_ACQUIRE);
#endif
}

DV_ALWAYS_INLINE void spin_lock(struct spinlock *lock)
{
	while (dv_unlikely(!spin_trylock(lock))) {
		while (__atomic_load_n(&lock->held, __ATOMIC_RELAXED)) {
#ifdef __x86_64__
			__builtin_ia32_pause();
#else
			__asm__ volatile("yield");
#endif
		}
	}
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

/* Adds 1, as a release, to a counter that has one writer at a time and readers without a lock. */
DV_ALWAYS_INLINE void publish_increment(uint32_t *counter)
{
#if defined(__x86_64__) && !defined(__clang__) && !defined(__SANITIZE_THREAD__)
	/* gcc makes three instructions of the portable form. */
	__asm__ volatile("addl $1, %0" : "+m"(*counter)::"memory", "cc");
#else
	__atomic_store_n(counter, *counter + 1, __ATOMIC_RELEASE);
#endif
}

#endif

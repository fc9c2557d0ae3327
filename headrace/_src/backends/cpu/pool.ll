; The thread pool, which needs only pthreads. pool.py fills in the dollar-marked parts.
;
; A job is a kernel and a count of units. Each thread has a share of the units, so that it meets
; the same data step after step, and takes from the others' shares when its own is done. The caller
; works too, and waits only for workers that joined in, so a sleeping or descheduled one costs nothing.

%Share = type { i64, i64, ptr, [13 x i64] }  ; the next unit, the end, its thread, and padding
%Pool = type {
  i64,             ; 0  the job's number, odd while workers may join
  ptr,             ; 1  its kernel
  ptr,             ; 2  its buffers
  i64,             ; 3  the units taken at a time
  i64,             ; 4  threads, the caller among them
  i64,             ; 5  sleeping workers
  [10 x i64],
  i64,             ; 7  workers inside the job
  [15 x i64],
  i64,             ; 9  whether a caller has the pool
  i64,             ; 10 workers started
  i64,             ; 11 whether they are to end
  [13 x i64],
  [128 x i8],      ; 13 a mutex
  [128 x i8],      ; 14 a condition variable
  [0 x %Share]     ; 15
}

declare i32 @pthread_create(ptr, ptr, ptr, ptr)
declare i32 @pthread_join(ptr, ptr)
declare i32 @pthread_mutex_init(ptr, ptr)
declare i32 @pthread_mutex_lock(ptr)
declare i32 @pthread_mutex_unlock(ptr)
declare i32 @pthread_cond_init(ptr, ptr)
declare i32 @pthread_cond_wait(ptr, ptr)
declare i32 @pthread_cond_broadcast(ptr)
declare i32 @sched_yield()
declare i64 @llvm.smin.i64(i64, i64)

$platform

; Spins once. Now and then it yields, in case the thread that it waits for needs this core.
define private void @wait_a_moment(i64 %spins) nounwind {
entry:
  call void @pause()
  %phase = and i64 %spins, 127
  %due = icmp eq i64 %phase, 127
  br i1 %due, label %yield, label %done
yield:
  call i32 @sched_yield()
  br label %done
done:
  ret void
}

define private void @work(ptr %pool, i64 %me) nounwind {
entry:
  %kernel.at = getelementptr %Pool, ptr %pool, i64 0, i32 1
  %buffers.at = getelementptr %Pool, ptr %pool, i64 0, i32 2
  %claim.at = getelementptr %Pool, ptr %pool, i64 0, i32 3
  %threads.at = getelementptr %Pool, ptr %pool, i64 0, i32 4
  %kernel = load ptr, ptr %kernel.at
  %buffers = load ptr, ptr %buffers.at
  %claim = load i64, ptr %claim.at
  %threads = load i64, ptr %threads.at
  br label %visit
visit:
  %visited = phi i64 [0, %entry], [%visited.next, %emptied]
  %turn = add i64 %me, %visited
  %owner = urem i64 %turn, %threads
  %next.at = getelementptr %Pool, ptr %pool, i64 0, i32 15, i64 %owner, i32 0
  %end.at = getelementptr %Pool, ptr %pool, i64 0, i32 15, i64 %owner, i32 1
  %end = load i64, ptr %end.at
  br label %take
take:
  %first = atomicrmw add ptr %next.at, i64 %claim monotonic
  %got = icmp slt i64 %first, %end
  br i1 %got, label %run, label %emptied
run:
  %past = add i64 %first, %claim
  %last = call i64 @llvm.smin.i64(i64 %past, i64 %end)
  call void %kernel(ptr %buffers, i64 %first, i64 %last, i64 %me)
  br label %take
emptied:
  %visited.next = add i64 %visited, 1
  %more = icmp slt i64 %visited.next, %threads
  br i1 %more, label %visit, label %done
done:
  ret void
}

; Sleeps until the job's number is no longer %seen.
define private void @sleep(ptr %pool, i64 %seen) nounwind {
entry:
  %sleepers = getelementptr %Pool, ptr %pool, i64 0, i32 5
  %mutex = getelementptr %Pool, ptr %pool, i64 0, i32 13
  %wake = getelementptr %Pool, ptr %pool, i64 0, i32 14
  call i32 @pthread_mutex_lock(ptr %mutex)
  atomicrmw add ptr %sleepers, i64 1 seq_cst
  %job = load atomic i64, ptr %pool seq_cst, align 8
  %idle = icmp eq i64 %job, %seen
  br i1 %idle, label %wait, label %done
wait:
  call i32 @pthread_cond_wait(ptr %wake, ptr %mutex)
  br label %done
done:
  call i32 @pthread_mutex_unlock(ptr %mutex)
  ret void
}

define private void @rouse(ptr %pool) nounwind {
entry:
  %sleepers = getelementptr %Pool, ptr %pool, i64 0, i32 5
  %mutex = getelementptr %Pool, ptr %pool, i64 0, i32 13
  %wake = getelementptr %Pool, ptr %pool, i64 0, i32 14
  call i32 @pthread_mutex_lock(ptr %mutex)
  store atomic i64 0, ptr %sleepers seq_cst, align 8
  call i32 @pthread_mutex_unlock(ptr %mutex)
  call i32 @pthread_cond_broadcast(ptr %wake)
  ret void
}

define private ptr @worker(ptr %pool) nounwind {
entry:
  %inside = getelementptr %Pool, ptr %pool, i64 0, i32 7
  %started = getelementptr %Pool, ptr %pool, i64 0, i32 10
  %ending.at = getelementptr %Pool, ptr %pool, i64 0, i32 11
  %earlier = atomicrmw add ptr %started, i64 1 monotonic
  %me = add i64 %earlier, 1
  call i32 @flush_subnormals()
  br label %watch
watch:
  %seen = phi i64 [0, %entry], [%seen, %spin], [%seen, %rest], [%job, %closed], [%job, %leave]
  %spins = phi i64 [0, %entry], [%spins.next, %spin], [0, %rest], [0, %closed], [0, %leave]
  %job = load atomic i64, ptr %pool acquire, align 8
  %same = icmp eq i64 %job, %seen
  br i1 %same, label %idle, label %changed
idle:
  %patient = icmp slt i64 %spins, $spins
  br i1 %patient, label %spin, label %rest
spin:
  call void @wait_a_moment(i64 %spins)
  %spins.next = add i64 %spins, 1
  br label %watch
rest:
  call void @sleep(ptr %pool, i64 %seen)
  br label %watch
changed:
  %open = trunc i64 %job to i1
  br i1 %open, label %join, label %closed
closed:
  %ending = load atomic i64, ptr %ending.at monotonic, align 8
  %ends = icmp ne i64 %ending, 0
  br i1 %ends, label %end, label %watch
end:
  ret ptr null
join:
  ; Looking again after joining means that the caller either sees us, or has closed the job.
  atomicrmw add ptr %inside, i64 1 seq_cst
  %now = load atomic i64, ptr %pool seq_cst, align 8
  %still = icmp eq i64 %now, %job
  br i1 %still, label %help, label %leave
help:
  call void @work(ptr %pool, i64 %me)
  br label %leave
leave:
  atomicrmw sub ptr %inside, i64 1 seq_cst
  br label %watch
}

; Sets up a zeroed pool. If a thread cannot be started, it makes do with fewer.
define void @headrace_start(ptr %pool, i64 %threads) nounwind {
entry:
  %threads.at = getelementptr %Pool, ptr %pool, i64 0, i32 4
  %mutex = getelementptr %Pool, ptr %pool, i64 0, i32 13
  %wake = getelementptr %Pool, ptr %pool, i64 0, i32 14
  call i32 @pthread_mutex_init(ptr %mutex, ptr null)
  call i32 @pthread_cond_init(ptr %wake, ptr null)
  br label %count
count:
  %running = phi i64 [1, %entry], [%running.next, %create]
  %more = icmp slt i64 %running, %threads
  br i1 %more, label %create, label %done
create:
  %handle.at = getelementptr %Pool, ptr %pool, i64 0, i32 15, i64 %running, i32 2
  %status = call i32 @pthread_create(ptr %handle.at, ptr null, ptr @worker, ptr %pool)
  %created = icmp eq i32 %status, 0
  %running.next = add i64 %running, 1
  br i1 %created, label %count, label %done
done:
  store i64 %running, ptr %threads.at
  ret void
}

; Ends the workers of a pool that no caller is using, and waits for them.
define void @headrace_stop(ptr %pool) nounwind {
entry:
  %threads.at = getelementptr %Pool, ptr %pool, i64 0, i32 4
  %ending.at = getelementptr %Pool, ptr %pool, i64 0, i32 11
  %threads = load i64, ptr %threads.at
  store atomic i64 1, ptr %ending.at monotonic, align 8
  atomicrmw add ptr %pool, i64 2 seq_cst
  call void @rouse(ptr %pool)
  br label %count
count:
  %ended = phi i64 [1, %entry], [%ended.next, %wait]
  %more = icmp slt i64 %ended, %threads
  br i1 %more, label %wait, label %done
wait:
  %handle.at = getelementptr %Pool, ptr %pool, i64 0, i32 15, i64 %ended, i32 2
  %handle = load ptr, ptr %handle.at
  call i32 @pthread_join(ptr %handle, ptr null)
  %ended.next = add i64 %ended, 1
  br label %count
done:
  ret void
}

; Runs all of a kernel's units. With no pool, or one that another caller has, it runs them itself.
define void @headrace_share(ptr %pool, ptr %kernel, ptr %buffers, i64 %units, i64 %claim) nounwind {
entry:
  %pooled = icmp ne ptr %pool, null
  br i1 %pooled, label %try, label %alone
try:
  %taken = getelementptr %Pool, ptr %pool, i64 0, i32 9
  %was = atomicrmw xchg ptr %taken, i64 1 acquire
  %free = icmp eq i64 %was, 0
  br i1 %free, label %post, label %alone
alone:
  call void %kernel(ptr %buffers, i64 0, i64 %units, i64 0)
  ret void
post:
  %kernel.at = getelementptr %Pool, ptr %pool, i64 0, i32 1
  %buffers.at = getelementptr %Pool, ptr %pool, i64 0, i32 2
  %claim.at = getelementptr %Pool, ptr %pool, i64 0, i32 3
  %threads.at = getelementptr %Pool, ptr %pool, i64 0, i32 4
  %sleepers = getelementptr %Pool, ptr %pool, i64 0, i32 5
  %inside = getelementptr %Pool, ptr %pool, i64 0, i32 7
  store ptr %kernel, ptr %kernel.at
  store ptr %buffers, ptr %buffers.at
  store i64 %claim, ptr %claim.at
  %threads = load i64, ptr %threads.at
  %upwards = sub i64 %threads, 1
  br label %divide
divide:
  %owner = phi i64 [0, %post], [%owner.next, %divide]
  %first = phi i64 [0, %post], [%end, %divide]
  %owner.next = add i64 %owner, 1
  %scaled = mul i64 %owner.next, %units
  %rounded = add i64 %scaled, %upwards
  %end = udiv i64 %rounded, %threads
  %next.at = getelementptr %Pool, ptr %pool, i64 0, i32 15, i64 %owner, i32 0
  %end.at = getelementptr %Pool, ptr %pool, i64 0, i32 15, i64 %owner, i32 1
  store i64 %first, ptr %next.at
  store i64 %end, ptr %end.at
  %more = icmp slt i64 %owner.next, %threads
  br i1 %more, label %divide, label %open
open:
  ; The first units are the caller's, since only it can stop a sweep's loop for a signal or deadline.
  %own.next.at = getelementptr %Pool, ptr %pool, i64 0, i32 15, i64 0, i32 0
  %own.end.at = getelementptr %Pool, ptr %pool, i64 0, i32 15, i64 0, i32 1
  %own.end = load i64, ptr %own.end.at
  %own = call i64 @llvm.smin.i64(i64 %claim, i64 %own.end)
  store i64 %own, ptr %own.next.at
  atomicrmw add ptr %pool, i64 1 seq_cst
  %asleep = load atomic i64, ptr %sleepers seq_cst, align 8
  %any = icmp ne i64 %asleep, 0
  br i1 %any, label %rouse, label %run
rouse:
  call void @rouse(ptr %pool)
  br label %run
run:
  call void %kernel(ptr %buffers, i64 0, i64 %own, i64 0)
  call void @work(ptr %pool, i64 0)
  atomicrmw add ptr %pool, i64 1 seq_cst
  br label %drain
drain:
  %spins = phi i64 [0, %run], [%spins.next, %linger]
  %working = load atomic i64, ptr %inside seq_cst, align 8
  %finished = icmp eq i64 %working, 0
  br i1 %finished, label %release, label %linger
linger:
  call void @wait_a_moment(i64 %spins)
  %spins.next = add i64 %spins, 1
  br label %drain
release:
  store atomic i64 0, ptr %taken release, align 8
  ret void
}

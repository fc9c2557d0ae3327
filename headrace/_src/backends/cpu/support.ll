; What every compiled step relies on: the thread pool, and the way in from Python.
; support.py fills in the dollar-marked parts that depend on the platform.
;
; A job is a kernel and a count of units. Each thread has a share of the units, so that it meets
; the same data step after step, and takes from the others' shares when its own is done. The caller
; works too, and waits only for workers that joined in, so a sleeping or descheduled one costs nothing.

%Share = type { i64, i64, [14 x i64] }  ; the next unit, the end, and padding to keep shares apart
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
  [14 x i64],
  [128 x i8],      ; 12 a mutex
  [128 x i8],      ; 13 a condition variable
  [0 x %Share]     ; 14
}

declare i32 @pthread_create(ptr, ptr, ptr, ptr)
declare i32 @pthread_detach(ptr)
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
  %next.at = getelementptr %Pool, ptr %pool, i64 0, i32 14, i64 %owner, i32 0
  %end.at = getelementptr %Pool, ptr %pool, i64 0, i32 14, i64 %owner, i32 1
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
  %mutex = getelementptr %Pool, ptr %pool, i64 0, i32 12
  %wake = getelementptr %Pool, ptr %pool, i64 0, i32 13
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

define private ptr @worker(ptr %pool) nounwind {
entry:
  %inside = getelementptr %Pool, ptr %pool, i64 0, i32 7
  %started = getelementptr %Pool, ptr %pool, i64 0, i32 10
  %earlier = atomicrmw add ptr %started, i64 1 monotonic
  %me = add i64 %earlier, 1
  call i32 @flush_subnormals()
  br label %watch
watch:
  %seen = phi i64 [0, %entry], [%seen, %spin], [%seen, %rest], [%job, %changed], [%job, %leave]
  %spins = phi i64 [0, %entry], [%spins.next, %spin], [0, %rest], [0, %changed], [0, %leave]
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
  br i1 %open, label %join, label %watch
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

; Sets up a zeroed pool. If a thread cannot be started, the others take its share.
define void @headrace_start(ptr %pool, i64 %threads) nounwind {
entry:
  %handle.at = alloca ptr
  %threads.at = getelementptr %Pool, ptr %pool, i64 0, i32 4
  %mutex = getelementptr %Pool, ptr %pool, i64 0, i32 12
  %wake = getelementptr %Pool, ptr %pool, i64 0, i32 13
  store i64 %threads, ptr %threads.at
  call i32 @pthread_mutex_init(ptr %mutex, ptr null)
  call i32 @pthread_cond_init(ptr %wake, ptr null)
  br label %count
count:
  %running = phi i64 [1, %entry], [%running.next, %detach]
  %more = icmp slt i64 %running, %threads
  br i1 %more, label %create, label %done
create:
  %status = call i32 @pthread_create(ptr %handle.at, ptr null, ptr @worker, ptr %pool)
  %created = icmp eq i32 %status, 0
  br i1 %created, label %detach, label %done
detach:
  %handle = load ptr, ptr %handle.at
  call i32 @pthread_detach(ptr %handle)
  %running.next = add i64 %running, 1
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
  br label %divide
divide:
  %owner = phi i64 [0, %post], [%owner.next, %divide]
  %first = phi i64 [0, %post], [%end, %divide]
  %owner.next = add i64 %owner, 1
  %scaled = mul i64 %owner.next, %units
  %end = udiv i64 %scaled, %threads
  %next.at = getelementptr %Pool, ptr %pool, i64 0, i32 14, i64 %owner, i32 0
  %end.at = getelementptr %Pool, ptr %pool, i64 0, i32 14, i64 %owner, i32 1
  store i64 %first, ptr %next.at
  store i64 %end, ptr %end.at
  %more = icmp slt i64 %owner.next, %threads
  br i1 %more, label %divide, label %open
open:
  atomicrmw add ptr %pool, i64 1 seq_cst
  %asleep = load atomic i64, ptr %sleepers seq_cst, align 8
  %any = icmp ne i64 %asleep, 0
  br i1 %any, label %rouse, label %run
rouse:
  %mutex = getelementptr %Pool, ptr %pool, i64 0, i32 12
  %wake = getelementptr %Pool, ptr %pool, i64 0, i32 13
  call i32 @pthread_mutex_lock(ptr %mutex)
  store atomic i64 0, ptr %sleepers seq_cst, align 8
  call i32 @pthread_mutex_unlock(ptr %mutex)
  call i32 @pthread_cond_broadcast(ptr %wake)
  br label %run
run:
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

%Call = type {
  ptr,             ; 0  the pool
  ptr,             ; 1  Python's state of this thread
  i64,             ; 2  the deadline, in nanoseconds on the monotonic clock
  i32,             ; 3  the floating-point mode to go back to
  ptr              ; 4  the Python function that reports go to
}

declare ptr @PyEval_SaveThread()
declare void @PyEval_RestoreThread(ptr)
declare i32 @PyErr_CheckSignals()
declare ptr @PyObject_CallFunction(ptr, ptr, ...)
declare void @Py_DecRef(ptr)
declare i32 @clock_gettime(i32, ptr)

@one_integer = private constant [2 x i8] c"L\00"

define private void @enter_python(ptr %call) nounwind {
entry:
  %thread.at = getelementptr %Call, ptr %call, i64 0, i32 1
  %mode.at = getelementptr %Call, ptr %call, i64 0, i32 3
  %thread = load ptr, ptr %thread.at
  %mode = load i32, ptr %mode.at
  call void @set_float_mode(i32 %mode)
  call void @PyEval_RestoreThread(ptr %thread)
  ret void
}

define private void @leave_python() nounwind {
entry:
  call ptr @PyEval_SaveThread()
  call i32 @flush_subnormals()
  ret void
}

; Tells Python which report is due. It gives -1 if that raised, else 0.
define i64 @headrace_report(ptr %call, i64 %position) nounwind {
entry:
  %function.at = getelementptr %Call, ptr %call, i64 0, i32 4
  %function = load ptr, ptr %function.at
  call void @enter_python(ptr %call)
  %result = call ptr (ptr, ptr, ...) @PyObject_CallFunction(ptr %function, ptr @one_integer, i64 %position)
  call void @Py_DecRef(ptr %result)
  call void @leave_python()
  %raised = icmp eq ptr %result, null
  %status = sext i1 %raised to i64
  ret i64 %status
}

; Loops call this now and then. It gives -1 if a signal's handler raised, -2 past the deadline, else 0.
define i64 @headrace_poll(ptr %call) nounwind {
entry:
  %time = alloca [2 x i64]
  %deadline.at = getelementptr %Call, ptr %call, i64 0, i32 2
  call void @enter_python(ptr %call)
  %signals = call i32 @PyErr_CheckSignals()
  call void @leave_python()
  call i32 @clock_gettime(i32 $monotonic_clock, ptr %time)
  %fraction.at = getelementptr i64, ptr %time, i64 1
  %seconds = load i64, ptr %time
  %fraction = load i64, ptr %fraction.at
  %whole = mul i64 %seconds, 1000000000
  %now = add i64 %whole, %fraction
  %deadline = load i64, ptr %deadline.at
  %late = icmp sgt i64 %now, %deadline
  %timing = select i1 %late, i64 -2, i64 0
  %raised = icmp ne i32 %signals, 0
  %status = select i1 %raised, i64 -1, i64 %timing
  ret i64 %status
}

; Calls a step, without the GIL, on the data of a Python tuple of arrays. Asking Python for each
; address would take longer than a small step does.
define i64 @headrace_call(ptr %step, ptr %tuple, ptr %pool, i64 %deadline, ptr %report) nounwind {
entry:
  %call = alloca %Call
  %count.at = getelementptr i8, ptr %tuple, i64 $object_header
  %items = getelementptr i8, ptr %tuple, i64 $tuple_header
  %count = load i64, ptr %count.at
  %arguments = alloca ptr, i64 %count
  br label %unpack
unpack:
  %n = phi i64 [0, %entry], [%n.next, %unpack]
  %item.at = getelementptr ptr, ptr %items, i64 %n
  %item = load ptr, ptr %item.at
  %data.at = getelementptr i8, ptr %item, i64 $object_header
  %data = load ptr, ptr %data.at
  %argument.at = getelementptr ptr, ptr %arguments, i64 %n
  store ptr %data, ptr %argument.at
  %n.next = add i64 %n, 1
  %more = icmp slt i64 %n.next, %count
  br i1 %more, label %unpack, label %run
run:
  %thread = call ptr @PyEval_SaveThread()
  %mode = call i32 @flush_subnormals()
  %call.0 = insertvalue %Call poison, ptr %pool, 0
  %call.1 = insertvalue %Call %call.0, ptr %thread, 1
  %call.2 = insertvalue %Call %call.1, i64 %deadline, 2
  %call.3 = insertvalue %Call %call.2, i32 %mode, 3
  %call.4 = insertvalue %Call %call.3, ptr %report, 4
  store %Call %call.4, ptr %call
  %status = call i64 %step(ptr %arguments, ptr %call)
  call void @enter_python(ptr %call)
  ret i64 %status
}

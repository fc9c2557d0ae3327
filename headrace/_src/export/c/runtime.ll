; A library's interface. It follows pool.ll in one module, and is compiled for the least CPU of its
; architecture. module.py fills in the dollar-marked parts, and adds the tables.

%Buffer = type { ptr, i64 }   ; its data and its bytes
%Failure = type { ptr, i32 }  ; a message and a status
%Tensor = type {
  ptr, ptr, i64, i32, i32, i32,  ; the header's: name, shape, bytes, dtype, rank, whether batched
  %Failure                       ; for a buffer of the wrong size
}
%Check = type { i32, %Failure }    ; the position that a step gives when this check fails
%Variant = type { i64, ptr, ptr }  ; its examples, its step and its checks

declare i1 @has_cpu()
declare i32 @posix_memalign(ptr, i64, i64)
declare void @free(ptr)
declare i32 @sched_getaffinity(i32, i64, ptr)
declare i32 @pthread_atfork(ptr, ptr, ptr)
declare i1024 @llvm.ctpop.i1024(i1024)
declare { i64, i1 } @llvm.umul.with.overflow.i64(i64, i64)
declare void @llvm.memset.p0.i64(ptr, i8, i64, i1)

; The lock guards all of these but the tickets.
@lock = private global [128 x i8] zeroinitializer, align 64
@is_checked = private global i1 false
@is_started = private global i1 false
@asked_threads = private global i64 0
@running = private global i64 0
@idle_arenas = private global ptr null  ; each starts with a pointer to the next
@shared_pool = private global ptr null
@pool = private global [$pool_bytes x i8] zeroinitializer, align 128
@tickets = private global i64 0, align 64

; Unloading the library must not pull its code from under the workers.
@on_unload = private constant ptr @${prefix}_shutdown, section ".fini_array", align 8
@llvm.used = appending global [1 x ptr] [ptr @on_unload], section "llvm.metadata"

; There is no Python for a loop to heed, or to report to.
define i64 @headrace_poll(ptr %call) nounwind {
  ret i64 0
}

define i64 @headrace_report(ptr %call, i64 %position) nounwind {
  ret i64 0
}

define private void @take_lock() nounwind {
  call i32 @pthread_mutex_lock(ptr @lock)
  ret void
}

define private void @drop_lock() nounwind {
  call i32 @pthread_mutex_unlock(ptr @lock)
  ret void
}

; A child has none of its parent's threads.
define private void @after_fork() nounwind {
  store i1 false, ptr @is_started
  store ptr null, ptr @shared_pool
  store i64 0, ptr @running
  call void @drop_lock()
  ret void
}

define private ptr @failure(i64 %status) nounwind {
  %failure = getelementptr %Failure, ptr @failures, i64 %status
  ret ptr %failure
}

define private i64 @usable_cores() nounwind {
  %mask.at = alloca i1024
  store i1024 0, ptr %mask.at
  %error = call i32 @sched_getaffinity(i32 0, i64 128, ptr %mask.at)
  %mask = load i1024, ptr %mask.at
  %set = call i1024 @llvm.ctpop.i1024(i1024 %mask)
  %cores = trunc i1024 %set to i64
  %known = icmp eq i32 %error, 0
  %usable = select i1 %known, i64 %cores, i64 $most_threads
  ret i64 %usable
}

; With the lock held, readies the library if the CPU will do.
define private i1 @start() nounwind {
entry:
  %is_started = load i1, ptr @is_started
  br i1 %is_started, label %ready, label %first
first:
  %is_checked = load i1, ptr @is_checked
  br i1 %is_checked, label %count, label %check
check:
  %has_cpu = call i1 @has_cpu()
  br i1 %has_cpu, label %checked, label %refuse
refuse:
  ret i1 false
checked:
  store i1 true, ptr @is_checked
  call i32 @pthread_atfork(ptr @take_lock, ptr @drop_lock, ptr @after_fork)
  br label %count
count:
  store i1 true, ptr @is_started
  %asked = load i64, ptr @asked_threads
  %cores = call i64 @usable_cores()
  %is_asked = icmp ne i64 %asked, 0
  %wanted = select i1 %is_asked, i64 %asked, i64 %cores
  %threads = call i64 @llvm.smin.i64(i64 %wanted, i64 $most_threads)
  %several = icmp sgt i64 %threads, 1
  br i1 %several, label %pooled, label %ready
pooled:
  call void @llvm.memset.p0.i64(ptr @pool, i8 0, i64 $pool_bytes, i1 false)
  call void @headrace_start(ptr @pool, i64 %threads)
  store ptr @pool, ptr @shared_pool
  br label %ready
ready:
  ret i1 true
}

; With the lock held, ends the threads and frees the arenas, unless a run is using them.
define private i32 @stop() nounwind {
entry:
  %running = load i64, ptr @running
  %is_busy = icmp ne i64 %running, 0
  br i1 %is_busy, label %busy, label %idle
busy:
  ret i32 $BUSY
idle:
  %pool = load ptr, ptr @shared_pool
  store ptr null, ptr @shared_pool
  store i1 false, ptr @is_started
  %is_pooled = icmp ne ptr %pool, null
  br i1 %is_pooled, label %pooled, label %arenas
pooled:
  call void @headrace_stop(ptr %pool)
  br label %arenas
arenas:
  %arena = call ptr @take_idle_arena()
  call void @free(ptr %arena)
  %more = icmp ne ptr %arena, null
  br i1 %more, label %arenas, label %done
done:
  ret i32 $OK
}

define private ptr @take_idle_arena() nounwind {
entry:
  %arena = load ptr, ptr @idle_arenas
  %any = icmp ne ptr %arena, null
  br i1 %any, label %unlink, label %done
unlink:
  %next = load ptr, ptr %arena
  store ptr %next, ptr @idle_arenas
  br label %done
done:
  ret ptr %arena
}

; With the lock held, memory for one run, or null.
define private ptr @take_arena() nounwind {
entry:
  %fresh.at = alloca ptr
  %idle = call ptr @take_idle_arena()
  %any = icmp ne ptr %idle, null
  br i1 %any, label %reuse, label %allocate
reuse:
  ret ptr %idle
allocate:
  %error = call i32 @posix_memalign(ptr %fresh.at, i64 $alignment, i64 $arena_bytes)
  %fresh = load ptr, ptr %fresh.at
  %made = icmp eq i32 %error, 0
  %arena = select i1 %made, ptr %fresh, ptr null
  ret ptr %arena
}

; The caller's buffer for a tensor. The outputs are numbered after the inputs.
define private ptr @buffer(ptr %inputs, ptr %outputs, i64 %n) nounwind {
  %m = sub i64 %n, $inputs
  %input = getelementptr %Buffer, ptr %inputs, i64 %n
  %output = getelementptr %Buffer, ptr %outputs, i64 %m
  %is_input = icmp slt i64 %m, 0
  %buffer = select i1 %is_input, ptr %input, ptr %output
  ret ptr %buffer
}

; The examples that the first batched input has room for. With no such input, there is one.
define private i64 @batch_of(ptr %inputs) nounwind {
entry:
  br i1 $is_batched, label %measure, label %fixed
fixed:
  ret i64 1
measure:
  %bytes.at = getelementptr %Buffer, ptr %inputs, i64 $measured, i32 1
  %each.at = getelementptr %Tensor, ptr @tensors, i64 $measured, i32 2
  %bytes = load i64, ptr %bytes.at
  %each = load i64, ptr %each.at
  %batch = udiv i64 %bytes, %each
  ret i64 %batch
}

; What is wrong with the first buffer that does not fit the batch, or null.
define private ptr @misfit(ptr %inputs, ptr %outputs, i64 %batch) nounwind {
entry:
  br label %measure
measure:
  %n = phi i64 [0, %entry], [%n.next, %onward]
  %buffer.at = call ptr @buffer(ptr %inputs, ptr %outputs, i64 %n)
  %buffer = load %Buffer, ptr %buffer.at
  %data = extractvalue %Buffer %buffer, 0
  %bytes = extractvalue %Buffer %buffer, 1
  %each.at = getelementptr %Tensor, ptr @tensors, i64 %n, i32 2
  %batched.at = getelementptr %Tensor, ptr @tensors, i64 %n, i32 5
  %each = load i64, ptr %each.at
  %batched = load i32, ptr %batched.at
  %is_batched = icmp ne i32 %batched, 0
  %rows = select i1 %is_batched, i64 %batch, i64 1
  %product = call { i64, i1 } @llvm.umul.with.overflow.i64(i64 %rows, i64 %each)
  %needed = extractvalue { i64, i1 } %product, 0
  %overflows = extractvalue { i64, i1 } %product, 1
  %differs = icmp ne i64 %needed, %bytes
  %is_huge = icmp slt i64 %bytes, 0
  %is_absurd = or i1 %overflows, %is_huge
  %is_wrong = or i1 %differs, %is_absurd
  br i1 %is_wrong, label %wrong_size, label %look
wrong_size:
  %wrong = getelementptr %Tensor, ptr @tensors, i64 %n, i32 6
  ret ptr %wrong
look:
  %is_null = icmp eq ptr %data, null
  %is_used = icmp ne i64 %bytes, 0
  %is_missing = and i1 %is_null, %is_used
  br i1 %is_missing, label %missing, label %onward
missing:
  %null = call ptr @failure(i64 $NULL_POINTER)
  ret ptr %null
onward:
  %n.next = add i64 %n, 1
  %more = icmp slt i64 %n.next, $tensors
  br i1 %more, label %measure, label %fits
fits:
  ret ptr null
}

; The variant for a batch's next piece, or null if none is small enough. A piece may go back over
; some examples that are done, if most of its own are new.
define private ptr @choose(i64 %batch, i64 %left) nounwind {
entry:
  %is_one = icmp eq i64 %batch, 1
  %first = select i1 %is_one, i64 0, i64 $first_piece
  %slack = udiv i64 %left, 2
  %most = add i64 %left, %slack
  br label %consider
consider:
  %n = phi i64 [%first, %entry], [%n.next, %consider]
  %best = phi ptr [null, %entry], [%best.next, %consider]
  %variant = getelementptr %Variant, ptr @variants, i64 %n
  %examples = load i64, ptr %variant
  %fits = icmp ule i64 %examples, %batch
  %is_worth_it = icmp ule i64 %examples, %most
  %is_first = icmp eq ptr %best, null
  %is_wanted = or i1 %is_worth_it, %is_first
  %is_better = and i1 %fits, %is_wanted
  %best.next = select i1 %is_better, ptr %variant, ptr %best
  %n.next = add i64 %n, 1
  %more = icmp slt i64 %n.next, $variants
  br i1 %more, label %consider, label %done
done:
  ret ptr %best.next
}

; Points a step's first arguments at the buffers, from an example on.
define private void @point(ptr %arguments, ptr %inputs, ptr %outputs, i64 %example) nounwind {
entry:
  br label %each
each:
  %n = phi i64 [0, %entry], [%n.next, %each]
  %buffer = call ptr @buffer(ptr %inputs, ptr %outputs, i64 %n)
  %data = load ptr, ptr %buffer
  %bytes.at = getelementptr %Tensor, ptr @tensors, i64 %n, i32 2
  %batched.at = getelementptr %Tensor, ptr @tensors, i64 %n, i32 5
  %bytes = load i64, ptr %bytes.at
  %batched = load i32, ptr %batched.at
  %is_batched = icmp ne i32 %batched, 0
  %stride = select i1 %is_batched, i64 %bytes, i64 0
  %offset = mul i64 %stride, %example
  %start = getelementptr i8, ptr %data, i64 %offset
  %argument = getelementptr ptr, ptr %arguments, i64 %n
  store ptr %start, ptr %argument
  %n.next = add i64 %n, 1
  %more = icmp slt i64 %n.next, $tensors
  br i1 %more, label %each, label %done
done:
  ret void
}

; The failure for a step's status, whose lower half is the position of one of its checks.
define private ptr @failed_check(ptr %variant, i64 %status) nounwind {
entry:
  %checks.at = getelementptr %Variant, ptr %variant, i64 0, i32 2
  %checks = load ptr, ptr %checks.at
  %wanted = trunc i64 %status to i32
  br label %search
search:
  %check = phi ptr [%checks, %entry], [%check.next, %search]
  %check.next = getelementptr %Check, ptr %check, i64 1
  %position = load i32, ptr %check
  %is_found = icmp eq i32 %position, %wanted
  br i1 %is_found, label %found, label %search
found:
  %failure = getelementptr %Check, ptr %check, i64 0, i32 1
  ret ptr %failure
}

; A step's arguments are the tensors, a ticket, the weights and the arena.
define private ptr @run_pieces(ptr %inputs, ptr %outputs, i64 %batch, ptr %pool, ptr %arena) nounwind {
entry:
  %arguments = alloca { [$tensors x ptr], [3 x ptr] }
  %ticket.at = alloca i64
  %call = alloca ptr
  %others = getelementptr ptr, ptr %arguments, i64 $tensors
  %others.0 = insertvalue [3 x ptr] [ptr null, ptr @weights, ptr null], ptr %ticket.at, 0
  %others.2 = insertvalue [3 x ptr] %others.0, ptr %arena, 2
  store [3 x ptr] %others.2, ptr %others
  store ptr %pool, ptr %call
  br label %next
next:
  %done = phi i64 [0, %entry], [%done.next, %piece]
  %left = sub i64 %batch, %done
  %more = icmp sgt i64 %left, 0
  br i1 %more, label %piece, label %finished
piece:
  %variant = call ptr @choose(i64 %batch, i64 %left)
  %step.at = getelementptr %Variant, ptr %variant, i64 0, i32 1
  %examples = load i64, ptr %variant
  %step = load ptr, ptr %step.at
  %latest = sub i64 %batch, %examples
  %first = call i64 @llvm.smin.i64(i64 %done, i64 %latest)
  %done.next = add i64 %first, %examples
  call void @point(ptr %arguments, ptr %inputs, ptr %outputs, i64 %first)
  %ticket = atomicrmw add ptr @tickets, i64 1 monotonic
  store i64 %ticket, ptr %ticket.at
  %status = call i64 %step(ptr %arguments, ptr %call)
  %is_fine = icmp eq i64 %status, 0
  br i1 %is_fine, label %next, label %failed
failed:
  %failure = call ptr @failed_check(ptr %variant, i64 %status)
  ret ptr %failure
finished:
  ret ptr @failures
}

define private ptr @run_batch(ptr %inputs, ptr %outputs, i64 %batch) nounwind {
entry:
  call void @take_lock()
  %is_ready = call i1 @start()
  br i1 %is_ready, label %allocate, label %refuse
allocate:
  %arena = call ptr @take_arena()
  %has_arena = icmp ne ptr %arena, null
  br i1 %has_arena, label %run, label %refuse
refuse:
  %status = phi i64 [$WRONG_CPU, %entry], [$OUT_OF_MEMORY, %allocate]
  call void @drop_lock()
  %refusal = call ptr @failure(i64 %status)
  ret ptr %refusal
run:
  call void @count_running(i64 1)
  %pool = load ptr, ptr @shared_pool
  call void @drop_lock()
  %mode = call i32 @flush_subnormals()
  %outcome = call ptr @run_pieces(ptr %inputs, ptr %outputs, i64 %batch, ptr %pool, ptr %arena)
  call void @set_float_mode(i32 %mode)
  call void @take_lock()
  call void @count_running(i64 -1)
  %next = load ptr, ptr @idle_arenas
  store ptr %next, ptr %arena
  store ptr %arena, ptr @idle_arenas
  call void @drop_lock()
  ret ptr %outcome
}

define private void @count_running(i64 %change) nounwind {
  %before = load i64, ptr @running
  %after = add i64 %before, %change
  store i64 %after, ptr @running
  ret void
}

define private ptr @check_and_run(ptr %inputs, ptr %outputs) nounwind {
entry:
  %no_inputs = icmp eq ptr %inputs, null
  %takes_inputs = icmp ne i64 $inputs, 0
  %lacks_inputs = and i1 %no_inputs, %takes_inputs
  %lacks_outputs = icmp eq ptr %outputs, null
  %lacks = or i1 %lacks_inputs, %lacks_outputs
  br i1 %lacks, label %missing, label %measure
missing:
  %null = call ptr @failure(i64 $NULL_POINTER)
  ret ptr %null
measure:
  %batch = call i64 @batch_of(ptr %inputs)
  %misfit = call ptr @misfit(ptr %inputs, ptr %outputs, i64 %batch)
  %fits = icmp eq ptr %misfit, null
  br i1 %fits, label %count, label %wrong
wrong:
  ret ptr %misfit
count:
  %is_enough = icmp uge i64 %batch, $least_batch
  br i1 %is_enough, label %run, label %too_few
too_few:
  ret ptr @too_few_examples
run:
  %outcome = call ptr @run_batch(ptr %inputs, ptr %outputs, i64 %batch)
  ret ptr %outcome
}

define private ptr @tensor(i32 %index, i32 %first, i32 %count) nounwind {
  %n = add i32 %first, %index
  %tensor = getelementptr %Tensor, ptr @tensors, i32 %n
  %exists = icmp ult i32 %index, %count
  %found = select i1 %exists, ptr %tensor, ptr null
  ret ptr %found
}

; What follows is described in the header.

define i32 @${prefix}_run(ptr %inputs, ptr %outputs, ptr %message.at) nounwind {
  %unwanted = alloca ptr
  %outcome.at = call ptr @check_and_run(ptr %inputs, ptr %outputs)
  %outcome = load %Failure, ptr %outcome.at
  %message = extractvalue %Failure %outcome, 0
  %status = extractvalue %Failure %outcome, 1
  %is_wanted = icmp ne ptr %message.at, null
  %place = select i1 %is_wanted, ptr %message.at, ptr %unwanted
  store ptr %message, ptr %place
  ret i32 %status
}

define ptr @${prefix}_input(i32 %index) nounwind {
  %tensor = call ptr @tensor(i32 %index, i32 0, i32 $inputs)
  ret ptr %tensor
}

define ptr @${prefix}_output(i32 %index) nounwind {
  %tensor = call ptr @tensor(i32 %index, i32 $inputs, i32 $outputs)
  ret ptr %tensor
}

define ptr @${prefix}_describe(i32 %status) nounwind {
  %is_known = icmp ult i32 %status, $statuses
  %known = getelementptr %Failure, ptr @failures, i32 %status
  %failure = select i1 %is_known, ptr %known, ptr @unknown_status
  %message = load ptr, ptr %failure
  ret ptr %message
}

define i32 @${prefix}_set_threads(i32 %threads) nounwind {
entry:
  %is_negative = icmp slt i32 %threads, 0
  br i1 %is_negative, label %refuse, label %try
refuse:
  ret i32 $BAD_SIZE
try:
  call void @take_lock()
  %status = call i32 @stop()
  %is_stopped = icmp eq i32 %status, $OK
  %before = load i64, ptr @asked_threads
  %asked = zext i32 %threads to i64
  %after = select i1 %is_stopped, i64 %asked, i64 %before
  store i64 %after, ptr @asked_threads
  call void @drop_lock()
  ret i32 %status
}

define i32 @${prefix}_shutdown() nounwind {
  call void @take_lock()
  %status = call i32 @stop()
  call void @drop_lock()
  ret i32 %status
}

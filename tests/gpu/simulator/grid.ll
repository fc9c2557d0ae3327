; Runs a kernel over a grid. Each thread of a block is a coroutine, which yields at a barrier.

module asm ".text"
module asm "switch_stacks:"
module asm "  pushq %rbp; pushq %rbx; pushq %r12; pushq %r13; pushq %r14; pushq %r15"
module asm "  movq %rsp, (%rdi); movq %rsi, %rsp"
module asm "  popq %r15; popq %r14; popq %r13; popq %r12; popq %rbx; popq %rbp; retq"

; (where to keep this stack's pointer, the other's)
declare hidden void @switch_stacks(ptr, ptr)

@thread = internal global i32 0
@block = internal global i32 0
@finished = internal global i32 0
@entry = internal global ptr null
@parameters = internal global ptr null
@scheduler = internal global ptr null
@paused = internal global [256 x ptr] zeroinitializer
@stacks = internal global [256 x [32832 x i8]] zeroinitializer, align 64

define i32 @simulated_thread() {
  %number = load volatile i32, ptr @thread
  ret i32 %number
}

define i32 @simulated_block() {
  %number = load volatile i32, ptr @block
  ret i32 %number
}

define void @simulated_barrier(i32 %which) {
  %thread = load volatile i32, ptr @thread
  %own = getelementptr ptr, ptr @paused, i32 %thread
  %scheduler = load volatile ptr, ptr @scheduler
  call void @switch_stacks(ptr %own, ptr %scheduler)
  ret void
}

define internal void @live() {
  %entry = load volatile ptr, ptr @entry
  %parameters = load volatile ptr, ptr @parameters
  call void %entry(ptr %parameters)
  %before = load volatile i32, ptr @finished
  %after = add i32 %before, 1
  store volatile i32 %after, ptr @finished
  call void @simulated_barrier(i32 0)
  unreachable
}

; Gives 0, or 1 if some threads ended while others waited. %flip is 0, or 255 to go backwards.
define i32 @run_block(ptr %kernel, ptr %parameters, i32 %number, i32 %flip) {
start:
  store volatile ptr %kernel, ptr @entry
  store volatile ptr %parameters, ptr @parameters
  store volatile i32 %number, ptr @block
  store volatile i32 0, ptr @finished
  br label %prepare
prepare:
  %new = phi i32 [0, %start], [%next_new, %prepare]
  %return = getelementptr [32832 x i8], ptr @stacks, i32 %new, i32 32816
  store volatile ptr @live, ptr %return
  %registers = getelementptr i8, ptr %return, i32 -48
  %new_slot = getelementptr ptr, ptr @paused, i32 %new
  store volatile ptr %registers, ptr %new_slot
  %next_new = add i32 %new, 1
  %all_made = icmp eq i32 %next_new, 256
  br i1 %all_made, label %resume, label %prepare
resume:
  %turn = phi i32 [0, %prepare], [%next_turn, %resume], [0, %round]
  %thread = xor i32 %turn, %flip
  store volatile i32 %thread, ptr @thread
  %slot = getelementptr ptr, ptr @paused, i32 %thread
  %stack = load volatile ptr, ptr %slot
  call void @switch_stacks(ptr @scheduler, ptr %stack)
  %next_turn = add i32 %turn, 1
  %all_ran = icmp eq i32 %next_turn, 256
  br i1 %all_ran, label %round, label %resume
round:
  %finished = load volatile i32, ptr @finished
  %all_wait = icmp eq i32 %finished, 0
  br i1 %all_wait, label %resume, label %end
end:
  %parted = icmp ne i32 %finished, 256
  %status = zext i1 %parted to i32
  ret i32 %status
}

; The same for a kernel with no barrier, whose threads can each run to their end.
define i32 @run_plain_block(ptr %kernel, ptr %parameters, i32 %number, i32 %flip) {
start:
  store volatile i32 %number, ptr @block
  br label %each
each:
  %turn = phi i32 [0, %start], [%next, %each]
  %thread = xor i32 %turn, %flip
  store volatile i32 %thread, ptr @thread
  call void %kernel(ptr %parameters)
  %next = add i32 %turn, 1
  %done = icmp eq i32 %next, 256
  br i1 %done, label %end, label %each
end:
  ret i32 0
}

declare void @llvm.memset.p0.i64(ptr, i8, i64, i1)

define i32 @run_grid(ptr %run, ptr %kernel, ptr %parameters, i32 %blocks, i32 %flip, ptr %shared, i64 %bytes) {
start:
  %backwards = icmp ne i32 %flip, 0
  br label %each
each:
  %turn = phi i32 [0, %start], [%next, %each]
  %faults = phi i32 [0, %start], [%more, %each]
  %next = add i32 %turn, 1
  %from_end = sub i32 %blocks, %next
  %number = select i1 %backwards, i32 %from_end, i32 %turn
  call void @llvm.memset.p0.i64(ptr %shared, i8 255, i64 %bytes, i1 false)
  %fault = call i32 %run(ptr %kernel, ptr %parameters, i32 %number, i32 %flip)
  %more = or i32 %faults, %fault
  %done = icmp eq i32 %next, %blocks
  br i1 %done, label %end, label %each
end:
  ret i32 %more
}

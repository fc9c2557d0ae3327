; The way into a compiled step from Python, and back out. It follows pool.ll in one module, and
; support.py fills in the dollar-marked parts that depend on the platform.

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

; Tells Python which report is due. It gives -1 if that or a signal's handler raised, else 0.
define i64 @headrace_report(ptr %call, i64 %position) nounwind {
entry:
  %function.at = getelementptr %Call, ptr %call, i64 0, i32 4
  %function = load ptr, ptr %function.at
  call void @enter_python(ptr %call)
  %signals = call i32 @PyErr_CheckSignals()
  %interrupted = icmp ne i32 %signals, 0
  br i1 %interrupted, label %leave, label %tell
tell:
  %result = call ptr (ptr, ptr, ...) @PyObject_CallFunction(ptr %function, ptr @one_integer, i64 %position)
  call void @Py_DecRef(ptr %result)
  %failed = icmp eq ptr %result, null
  br label %leave
leave:
  %raised = phi i1 [true, %entry], [%failed, %tell]
  call void @leave_python()
  %status = sext i1 %raised to i64
  ret i64 %status
}

; Loops call this now and then. It gives -1 if report 0 raised, -2 past the deadline, else 0.
define i64 @headrace_poll(ptr %call) nounwind {
entry:
  %time = alloca [2 x i64]
  %deadline.at = getelementptr %Call, ptr %call, i64 0, i32 2
  %answer = call i64 @headrace_report(ptr %call, i64 0)
  call i32 @clock_gettime(i32 $monotonic_clock, ptr %time)
  %fraction.at = getelementptr i64, ptr %time, i64 1
  %seconds = load i64, ptr %time
  %fraction = load i64, ptr %fraction.at
  %whole = mul i64 %seconds, 1000000000
  %now = add i64 %whole, %fraction
  %deadline = load i64, ptr %deadline.at
  %late = icmp sgt i64 %now, %deadline
  %timing = select i1 %late, i64 -2, i64 0
  %raised = icmp ne i64 %answer, 0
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

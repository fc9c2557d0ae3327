; Finding TFRecords in a block, and features in serialized Examples, as protobuf writes them.
; A position is an offset into %data. No byte is read at or past the end that a function is given.

declare i32 @memcmp(ptr, ptr, i64)
declare ptr @memcpy(ptr, ptr, i64)

; Reads a varint and moves the position past it, or past %end if it is cut short or too long.
define internal i64 @varint(ptr %data, ptr %position, i64 %end) nounwind {
entry:
  %start = load i64, ptr %position
  br label %next
next:
  %at = phi i64 [%start, %entry], [%after, %read]
  %shift = phi i64 [0, %entry], [%wider, %read]
  %value = phi i64 [0, %entry], [%sum, %read]
  %inside = icmp slt i64 %at, %end
  %short = icmp slt i64 %shift, 64
  %sound = and i1 %inside, %short
  br i1 %sound, label %read, label %fault
read:
  %address = getelementptr i8, ptr %data, i64 %at
  %byte = load i8, ptr %address
  %low = and i8 %byte, 127
  %bits = zext i8 %low to i64
  %placed = shl i64 %bits, %shift
  %sum = or i64 %value, %placed
  %after = add i64 %at, 1
  %wider = add i64 %shift, 7
  %more = icmp slt i8 %byte, 0
  br i1 %more, label %next, label %done
done:
  store i64 %after, ptr %position
  ret i64 %sum
fault:
  %past = add i64 %end, 1
  store i64 %past, ptr %position
  ret i64 0
}

; Moves the position into the field that is there, and gives that field's end. Gives -1 if the field
; lacks the tag or does not fit, as any does if %end is -1.
define internal i64 @enter(ptr %data, ptr %position, i64 %end, i8 %tag) nounwind {
entry:
  %at = load i64, ptr %position
  %inside = icmp slt i64 %at, %end
  br i1 %inside, label %tagged, label %fault
tagged:
  %address = getelementptr i8, ptr %data, i64 %at
  %found = load i8, ptr %address
  %after = add i64 %at, 1
  store i64 %after, ptr %position
  %size = call i64 @varint(ptr %data, ptr %position, i64 %end)
  %start = load i64, ptr %position
  %room = sub i64 %end, %start
  %has_size = icmp sge i64 %room, 0
  %fits = icmp ule i64 %size, %room
  %matches = icmp eq i8 %found, %tag
  %whole = and i1 %has_size, %fits
  %sound = and i1 %whole, %matches
  br i1 %sound, label %done, label %fault
done:
  %field_end = add i64 %start, %size
  ret i64 %field_end
fault:
  ret i64 -1
}

; The number of a key, or -1. The table has {number, address, size} at each key's FNV-1a hash or the
; next free place, and -1 for a number elsewhere.
define internal i64 @find_key(ptr %key, i64 %size, ptr %table, i64 %mask) nounwind {
entry:
  br label %hashing
hashing:
  %n = phi i64 [0, %entry], [%n_next, %mix]
  %hash = phi i64 [2166136261, %entry], [%mixed, %mix]
  %more = icmp slt i64 %n, %size
  br i1 %more, label %mix, label %probe
mix:
  %address = getelementptr i8, ptr %key, i64 %n
  %byte = load i8, ptr %address
  %wide = zext i8 %byte to i64
  %folded = xor i64 %hash, %wide
  %mixed = mul i64 %folded, 16777619
  %n_next = add i64 %n, 1
  br label %hashing
probe:
  %turn = phi i64 [%hash, %hashing], [%turn_next, %taken], [%turn_next, %compare]
  %turn_next = add i64 %turn, 1
  %place = and i64 %turn, %mask
  %row_at = getelementptr {i64, ptr, i64}, ptr %table, i64 %place
  %row = load {i64, ptr, i64}, ptr %row_at
  %number = extractvalue {i64, ptr, i64} %row, 0
  %is_free = icmp slt i64 %number, 0
  br i1 %is_free, label %done, label %taken
taken:
  %other_size = extractvalue {i64, ptr, i64} %row, 2
  %as_long = icmp eq i64 %other_size, %size
  br i1 %as_long, label %compare, label %probe
compare:
  %other = extractvalue {i64, ptr, i64} %row, 1
  %order = call i32 @memcmp(ptr %key, ptr %other, i64 %size)
  %same = icmp eq i32 %order, 0
  br i1 %same, label %done, label %probe
done:
  ret i64 %number
}

; Fills %spans, which is [key, record] of {start, end}, for the Features that are wanted. Record n is
; from %bounds[n] to %bounds[n + 1]. Gives 1, or 0 if a record is irregular.
define i64 @find_features(ptr %data, ptr %bounds, i64 %count, ptr %table, i64 %mask, ptr %spans) nounwind {
entry:
  %position = alloca i64
  br label %record
record:
  %n = phi i64 [0, %entry], [%n_next, %start], [%n_next, %entries]
  %n_next = add i64 %n, 1
  %more = icmp slt i64 %n, %count
  br i1 %more, label %start, label %done
start:
  %bounds_at = getelementptr i64, ptr %bounds, i64 %n
  %pair = load {i64, i64}, ptr %bounds_at
  %first = extractvalue {i64, i64} %pair, 0
  %end = extractvalue {i64, i64} %pair, 1
  store i64 %first, ptr %position
  %is_empty = icmp eq i64 %first, %end
  br i1 %is_empty, label %record, label %features
features:
  %features_end = call i64 @enter(ptr %data, ptr %position, i64 %end, i8 10)
  %is_only = icmp eq i64 %features_end, %end
  br i1 %is_only, label %entries, label %fault
entries:
  %at = load i64, ptr %position
  %more_entries = icmp slt i64 %at, %end
  br i1 %more_entries, label %key, label %record
key:
  %entry_end = call i64 @enter(ptr %data, ptr %position, i64 %end, i8 10)
  %key_end = call i64 @enter(ptr %data, ptr %position, i64 %entry_end, i8 10)
  %has_key = icmp sge i64 %key_end, 0
  br i1 %has_key, label %value, label %fault
value:
  %key_start = load i64, ptr %position
  store i64 %key_end, ptr %position
  %value_end = call i64 @enter(ptr %data, ptr %position, i64 %entry_end, i8 18)
  %is_last = icmp eq i64 %value_end, %entry_end
  br i1 %is_last, label %look_up, label %fault
look_up:
  %value_start = load i64, ptr %position
  store i64 %entry_end, ptr %position
  %key_at = getelementptr i8, ptr %data, i64 %key_start
  %key_size = sub i64 %key_end, %key_start
  %number = call i64 @find_key(ptr %key_at, i64 %key_size, ptr %table, i64 %mask)
  %is_wanted = icmp sge i64 %number, 0
  br i1 %is_wanted, label %keep, label %entries
keep:
  %row = mul i64 %number, %count
  %cell = add i64 %row, %n
  %start_at = getelementptr {i64, i64}, ptr %spans, i64 %cell, i32 0
  %end_at = getelementptr {i64, i64}, ptr %spans, i64 %cell, i32 1
  store i64 %value_start, ptr %start_at
  store i64 %value_end, ptr %end_at
  br label %entries
done:
  ret i64 1
fault:
  ret i64 0
}

; The number of values in a Feature whose list has the tag %kind: -1 if it has no list, and -2 if it
; is irregular. Unless %out is null they are written there, and a string as its start and its end.
define internal i64 @read_feature(ptr %data, i64 %start, i64 %end, i8 %kind, ptr %out) nounwind {
entry:
  %position = alloca i64
  store i64 %start, ptr %position
  %writes = icmp ne ptr %out, null
  %is_missing = icmp eq i64 %start, %end
  br i1 %is_missing, label %missing, label %list
list:
  %list_end = call i64 @enter(ptr %data, ptr %position, i64 %end, i8 %kind)
  %is_only = icmp eq i64 %list_end, %end
  br i1 %is_only, label %choose, label %fault
choose:
  %inner = load i64, ptr %position
  %is_empty = icmp eq i64 %inner, %end
  %are_strings = icmp eq i8 %kind, 10
  %is_unpacked = or i1 %is_empty, %are_strings
  br i1 %is_unpacked, label %items, label %packed
packed:
  %packed_end = call i64 @enter(ptr %data, ptr %position, i64 %end, i8 10)
  %is_whole = icmp eq i64 %packed_end, %end
  br i1 %is_whole, label %numbers, label %fault
numbers:
  %are_floats = icmp eq i8 %kind, 18
  br i1 %are_floats, label %floats, label %items
floats:
  %first = load i64, ptr %position
  %size = sub i64 %end, %first
  %spare = and i64 %size, 3
  %is_even = icmp eq i64 %spare, 0
  br i1 %is_even, label %even, label %fault
even:
  %float_count = lshr i64 %size, 2
  br i1 %writes, label %copy, label %copied
copy:
  %source = getelementptr i8, ptr %data, i64 %first
  call ptr @memcpy(ptr %out, ptr %source, i64 %size)
  br label %copied
copied:
  ret i64 %float_count
items:
  %n = phi i64 [0, %choose], [0, %numbers], [%n_next, %integer], [%n_next, %put_integer],
               [%n_next, %skip], [%n_next, %put_string]
  %n_next = add i64 %n, 1
  %at = load i64, ptr %position
  %more = icmp slt i64 %at, %end
  br i1 %more, label %item, label %finish
item:
  br i1 %are_strings, label %string, label %integer
integer:
  %value = call i64 @varint(ptr %data, ptr %position, i64 %end)
  br i1 %writes, label %put_integer, label %items
put_integer:
  %value_at = getelementptr i64, ptr %out, i64 %n
  store i64 %value, ptr %value_at
  br label %items
string:
  %string_end = call i64 @enter(ptr %data, ptr %position, i64 %end, i8 10)
  %is_string = icmp sge i64 %string_end, 0
  br i1 %is_string, label %skip, label %fault
skip:
  %string_start = load i64, ptr %position
  store i64 %string_end, ptr %position
  br i1 %writes, label %put_string, label %items
put_string:
  %start_at = getelementptr {i64, i64}, ptr %out, i64 %n, i32 0
  %end_at = getelementptr {i64, i64}, ptr %out, i64 %n, i32 1
  store i64 %string_start, ptr %start_at
  store i64 %string_end, ptr %end_at
  br label %items
finish:
  %is_exact = icmp eq i64 %at, %end
  %result = select i1 %is_exact, i64 %n, i64 -2
  ret i64 %result
missing:
  ret i64 -1
fault:
  ret i64 -2
}

; Reads all the %spans, and fills %counts, which is [key, record] too. %kinds has each key's {tag,
; bytes to a value}. The values go to %out, unless that is null, and each key's start on a multiple
; of 8 bytes. Fills %ends with where they end. Gives the bytes in all, or -1 for an irregular Feature.
define i64 @read_features(ptr %data, ptr %spans, i64 %count, ptr %kinds, i64 %keys, ptr %counts, ptr %ends, ptr %out) nounwind {
entry:
  %writes = icmp ne ptr %out, null
  br label %key
key:
  %k = phi i64 [0, %entry], [%k_next, %key_done]
  %start = phi i64 [0, %entry], [%aligned, %key_done]
  %more_keys = icmp slt i64 %k, %keys
  br i1 %more_keys, label %kind, label %done
kind:
  %kind_at = getelementptr {i64, i64}, ptr %kinds, i64 %k
  %pair = load {i64, i64}, ptr %kind_at
  %wide_tag = extractvalue {i64, i64} %pair, 0
  %tag = trunc i64 %wide_tag to i8
  %width = extractvalue {i64, i64} %pair, 1
  %first_cell = mul i64 %k, %count
  %last_cell = add i64 %first_cell, %count
  br label %record
record:
  %cell = phi i64 [%first_cell, %kind], [%cell_next, %feature]
  %offset = phi i64 [%start, %kind], [%offset_next, %feature]
  %more = icmp slt i64 %cell, %last_cell
  br i1 %more, label %feature, label %key_done
feature:
  %span_at = getelementptr {i64, i64}, ptr %spans, i64 %cell
  %span = load {i64, i64}, ptr %span_at
  %from = extractvalue {i64, i64} %span, 0
  %to = extractvalue {i64, i64} %span, 1
  %place = getelementptr i8, ptr %out, i64 %offset
  %target = select i1 %writes, ptr %place, ptr null
  %found = call i64 @read_feature(ptr %data, i64 %from, i64 %to, i8 %tag, ptr %target)
  %count_at = getelementptr i64, ptr %counts, i64 %cell
  store i64 %found, ptr %count_at
  %is_present = icmp sgt i64 %found, 0
  %values = select i1 %is_present, i64 %found, i64 0
  %bytes = mul i64 %values, %width
  %offset_next = add i64 %offset, %bytes
  %cell_next = add i64 %cell, 1
  %is_regular = icmp sge i64 %found, -1
  br i1 %is_regular, label %record, label %fault
key_done:
  %end_at = getelementptr i64, ptr %ends, i64 %k
  store i64 %offset, ptr %end_at
  %padded = add i64 %offset, 7
  %aligned = and i64 %padded, -8
  %k_next = add i64 %k, 1
  br label %key
done:
  ret i64 %start
fault:
  ret i64 -1
}

; Fills %starts with where the bytes of each whole TFRecord from %first on start, and then with where
; those of the next would. It needs room for one in each 16 bytes, and one more. Gives how many.
define i64 @find_records(ptr %data, i64 %first, i64 %size, ptr %starts) nounwind {
entry:
  br label %next
next:
  %n = phi i64 [0, %entry], [%n_next, %header]
  %at = phi i64 [%first, %entry], [%following, %header]
  %start = add i64 %at, 12
  %start_at = getelementptr i64, ptr %starts, i64 %n
  store i64 %start, ptr %start_at
  %framed = add i64 %at, 16
  %room = sub i64 %size, %framed
  %has_frame = icmp sge i64 %room, 0
  br i1 %has_frame, label %header, label %done
header:
  %length_at = getelementptr i8, ptr %data, i64 %at
  %length = load i64, ptr %length_at, align 1
  %following = add i64 %framed, %length
  %n_next = add i64 %n, 1
  %fits = icmp ule i64 %length, %room
  br i1 %fits, label %next, label %done
done:
  ret i64 %n
}

# shellcheck shell=sh disable=SC2154,SC2034
# Keeps a pump from losing output to a full disk. What dd has read and cannot write is gone, so the room is taken before
# the read, and a segment that can get no more moves to the overflow. Acts on the pump's $file, which has $size bytes.

first_room_bytes=262144
# A segment holds what its last read took beyond its end.
whole_room_bytes=$((segment_bytes + read_bytes))

# reserve_room FILE: fails if the file cannot grow to $room_end. Where room cannot be taken ahead, it is assumed.
reserve_room() {
  complaint=$(LC_ALL=C fallocate --keep-size --length "$room_end" "$1" 2>&1) && return 0
  case $complaint in
  *'No space'* | *quota*) return 1 ;;
  # The disk had no inode for it. One that the pump holds was removed instead, and is restored from that.
  *'No such file'*) [ -n "$held_file" ] ;;
  esac
}

copy_segment_to_overflow() {
  copy=$(mktemp "$overflow/log.XXXXXX") || return 1
  if reserve_room "$copy" && { [ ! -e "$file" ] || cat "$file" >>"$copy"; }; then return 0; fi
  rm -f "$copy"
  return 1
}

# replace_segment PATH: puts that file or link in the segment's place.
replace_segment() {
  mv -fT "$1" "$file" || return
  [ "$moved_file" != "$file" ] || rm -f "$moved_to"
  held_file=''
}

move_segment_to_overflow() {
  in_overflow copy_segment_to_overflow || return 1
  if ! with_spare_room ln -sf "$copy" "$job/$stream.link" || ! replace_segment "$job/$stream.link"; then
    rm -f "$copy"
    return 1
  fi
  moved_file=$file moved_to=$copy
}

# For when the overflow is full too, and the disk may have room again.
move_segment_back() {
  [ "$moved_file" = "$file" ] || return 0
  if cat "$file" >"$job/$stream.copy" && replace_segment "$job/$stream.copy"; then
    moved_file=''
  else
    rm -f "$job/$stream.copy"
  fi
}

# Moves $room_end, up to which $file can be written, well past its size. The steps grow, since each can cost a sync.
take_room() {
  if [ "$room_end" -ge "$whole_room_bytes" ] || [ $((room_end - size)) -ge $((first_room_bytes / 2)) ]; then return 0; fi
  room_end=$((size * 4 + first_room_bytes))
  if [ "$segment" != "$first_segment" ] || [ "$room_end" -gt "$segment_bytes" ]; then room_end=$whole_room_bytes; fi
  reserve_room "$file" || move_segment_to_overflow
}

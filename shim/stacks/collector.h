// Frees the stacks that nothing refers to any more, and the names of their functions and modules.
//
// It is a mark and a sweep, by the thread that finds the tables nearly full. The job's other
// threads run on, so it may miss an id that is on its way into the record. Such an id then names no
// stack: an entry's next stack has another id.
#pragma once

#include "stacks/frame_tree.h"

namespace cuguard::stacks {

using KeepStack = void (*)(uint32_t stack);

/// Calls `keep` with each id that is held outside the record. It takes no lock. The holders
/// lie in higher layers, so it is defined in lifecycle/held_stacks.cpp.
void for_each_held_stack(KeepStack keep);

/// Rises when cached Python stacks may be wrong: a code object's address, or a frame, was freed.
inline PER_PROCESS_HOT uint32_t code_generation = 0;

/// Whether a new stack is worth taking apart. It marks the limit if not.
bool has_room(Urgency urgency);

/// Collects if the tables are nearly full, or `must`; unless that has taken too much time of late.
/// True when it did. Under new_stack_mutex.
bool make_room(Urgency urgency, bool must);

/// Spares a stack that has just been stored, until its call is. Under new_stack_mutex.
void hold_briefly(uint32_t stack);

struct Stored {
  uint32_t id;
  bool is_whole;  ///< Every frame and every name found room.
};

/// Runs `store`, which gives a Stored, and again if room could be made for what it left out. Under
/// new_stack_mutex.
template <typename Store>
Stored store_stack(Urgency urgency, Store store) {
  const bool has_collected = make_room(urgency, false);
  Stored stored = store();
  if (!stored.is_whole && !has_collected && make_room(urgency, true)) stored = store();
  if (!stored.is_whole)
    record::mark_full(stored.id == 0 ? format::Limit::Frames : format::Limit::PythonFunctions);
  hold_briefly(stored.id);
  return stored;
}

}  // namespace cuguard::stacks

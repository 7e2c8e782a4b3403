// The modules that stacks run through, and their notes in the record. Signal-safe, but for
// forget_unloaded_modules.
#pragma once

#include <string_view>

#include "stacks/module_table.h"

namespace cuguard::stacks {

/// Null when no module holds the address, or the table has no room for the one that does. A new one
/// is described in the record, while the facts have room.
Module* module_at(Word address);

/// Whether module_at has just given null for lack of room.
bool is_in_unlisted_module(Word address);

/// Null for an id of 0, and for an unloaded module whose slot has gone to another.
const Module* module_by_id(uint32_t id);

/// By its file name.
format::Library library_named(std::string_view path);

/// Describes each of NVIDIA's libraries that is loaded, and calls `visit` with it and its path.
void for_each_library(void (*visit)(const Module&, const char* path));

/// After a dlclose. True when a module in a cached stack may have gone. It takes the loader's lock.
bool forget_unloaded_modules();

/// Before its id goes into the tree of frames.
void describe_for_frames(Module& module);

/// Before a note that nothing refers to is freed. False for one that must stay.
bool give_up_note(uint32_t id);

/// Describes the known modules in a record that was opened after they were found.
void describe_known_modules();

/// Before a stack is written as bare addresses: makes the latest note for each the right one. Where
/// the journals are full it takes a small share of the ending's journal, and more for the ending.
void describe_modules_of(std::span<const Word> addresses, bool is_ending);

}  // namespace cuguard::stacks

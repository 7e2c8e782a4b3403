#include "stacks/elf_image.h"

#include <elf.h>

#include "base/memory.h"

namespace cuguard::stacks {
namespace {

constexpr size_t kMostEntries = 1024;

void read_build_id(Memory& memory, Word note, Word end, size_t alignment, ElfImage& image) {
  const auto aligned = [alignment](Word value) {
    return (value + alignment - 1) & ~(alignment - 1);
  };
  Elf64_Nhdr header{};
  while (note + sizeof header <= end && memory.read(note, &header, sizeof header)) {
    const Word contents = aligned(note + sizeof header + header.n_namesz);
    if (header.n_type == NT_GNU_BUILD_ID && header.n_namesz == 4 &&
        header.n_descsz <= image.build_id.size() &&
        memory.read(contents, image.build_id.data(), header.n_descsz)) {
      image.build_id_size = static_cast<uint8_t>(header.n_descsz);
      return;
    }
    note = aligned(contents + header.n_descsz);
  }
}

}  // namespace

ElfImage read_image(Word bias, Word program_headers, size_t count) {
  ElfImage image;
  Memory memory;
  for (size_t index = 0; index < std::min(count, kMostEntries); ++index) {
    const auto segment = memory.get<Elf64_Phdr>(program_headers + index * sizeof(Elf64_Phdr));
    const Word address = bias + segment.p_vaddr;
    if (segment.p_type == PT_LOAD) {
      image.start = std::min(image.start, address);
      image.end = std::max(image.end, address + segment.p_memsz);
    } else if (segment.p_type == PT_GNU_EH_FRAME) {
      image.unwind_index = address;
    } else if (segment.p_type == PT_NOTE) {
      read_build_id(memory, address, address + segment.p_memsz, segment.p_align == 8 ? 8 : 4,
                    image);
    }
  }
  return image;
}

ElfImage read_image(Word bias) {
  const auto header = read_safely<Elf64_Ehdr>(bias);
  if (!header || std::memcmp(header->e_ident, ELFMAG, SELFMAG) != 0) return {};
  return read_image(bias, bias + header->e_phoff, header->e_phnum);
}

bool defines_symbol(Word bias, Word dynamic_section, std::string_view name) {
  Memory memory;
  Word hashes = 0;
  Word symbols = 0;
  Word strings = 0;
  for (size_t index = 0; index < kMostEntries; ++index) {
    const auto entry = memory.get<Elf64_Dyn>(dynamic_section + index * sizeof(Elf64_Dyn));
    if (entry.d_tag == DT_NULL) break;
    // The loader has added the bias already, unless the section is read-only.
    const Word address = entry.d_un.d_ptr < bias ? entry.d_un.d_ptr + bias : entry.d_un.d_ptr;
    if (entry.d_tag == DT_GNU_HASH) hashes = address;
    if (entry.d_tag == DT_SYMTAB) symbols = address;
    if (entry.d_tag == DT_STRTAB) strings = address;
  }
  const auto [bucket_count, first_symbol, bloom_words] =
      memory.get<std::array<uint32_t, 3>>(hashes);
  if (bucket_count == 0) return false;

  uint32_t hash = 5381;
  for (const char letter : name) hash = hash * 33 + static_cast<unsigned char>(letter);
  const Word buckets = hashes + 16 + Word{bloom_words} * 8;
  const Word chains = buckets + Word{bucket_count} * 4;
  Word index = memory.get<uint32_t>(buckets + Word{hash % bucket_count} * 4);
  for (; index != 0 && index >= first_symbol && !memory.failed(); ++index) {
    const auto chained = memory.get<uint32_t>(chains + (index - first_symbol) * 4);
    if ((chained | 1U) == (hash | 1U)) {
      const auto symbol = memory.get<Elf64_Sym>(symbols + index * sizeof(Elf64_Sym));
      Text<64> found;
      memory.append_string(strings + symbol.st_name, found);
      if (found.view() == name) return symbol.st_shndx != SHN_UNDEF;
    }
    if ((chained & 1U) != 0) break;
  }
  return false;
}

}  // namespace cuguard::stacks

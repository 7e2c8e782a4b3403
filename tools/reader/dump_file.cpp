#include "reader/dump_file.h"

#include <fcntl.h>
#include <fmt/core.h>
#include <sys/stat.h>
#include <unistd.h>

#include <algorithm>
#include <cerrno>
#include <cstddef>

#include <system_error>

namespace cuguard::tool {
namespace {

constexpr size_t kChunk = 64 << 10;
constexpr size_t kPage = 4096;

/// Structs grow at their ends. No dump has a shorter header, nor a shorter entry, than these.
constexpr size_t kFirstSections = 32;
constexpr size_t kFirstHeaderSize =
    offsetof(format::Header, sections) + kFirstSections * sizeof(format::Section);
constexpr size_t kSmallestEntry = 16;

[[noreturn]] void throw_errno() {
  throw DumpError("cannot be read: " + std::generic_category().message(errno));
}

}  // namespace

std::string_view NoteView::next_text() {
  const std::string_view text = rest.substr(0, rest.find('\0'));
  rest.remove_prefix(std::min(rest.size(), text.size() + 1));
  return text;
}

DumpFile::Descriptor::~Descriptor() {
  if (value >= 0) close(value);
}

DumpFile::DumpFile(const Source& source) : bytes_(source.bytes), unpacked_(source.unpacked) {
  if (bytes_) {
    size_ = bytes_->size();
  } else if (unpacked_.file) {
    size_ = unpacked_.size;
  } else {
    open_file(source.path);
  }
  read_header();
  if (size_ > kMostFileBytes) throw DumpError("is larger than 2 GiB, the limit for one dump");
  check_sections();
}

void DumpFile::open_file(const std::string& path) {
  struct stat status {};
  // Opening a pipe or a device can block or act, so look first.
  if (stat(path.c_str(), &status) != 0) throw_errno();
  if (!S_ISREG(status.st_mode)) throw DumpError("is not a regular file");
  descriptor_.value = open(path.c_str(), O_RDONLY | O_CLOEXEC | O_NONBLOCK | O_NOCTTY);
  if (descriptor_.value < 0 || fstat(descriptor_.value, &status) != 0) throw_errno();
  size_ = static_cast<uint64_t>(status.st_size);
  modified_unix_ = static_cast<double>(status.st_mtime);
  // Most of a dump is not needed for a verdict: reading ahead would fetch it all the same.
  posix_fadvise(descriptor_.value, 0, 0, POSIX_FADV_RANDOM);
}

void DumpFile::read_header() {
  const std::string_view start = read(0, sizeof header_);
  if (start.empty()) throw DumpError("is empty: its disk was full, or its process died making it");
  header_ = stored<format::Header>(start);
  // In a shrunk dump, a section lies where a longer header would go on.
  header_ = stored<format::Header>(
      start.substr(0, std::max<size_t>(header_.header_size, kFirstHeaderSize)));
  const std::string_view magic = start.substr(0, format::kMagic.size());
  if (magic.find_first_not_of('\0') == std::string_view::npos) {
    throw DumpError("has no header: it is not a cuguard dump, or its process died making it");
  }
  if (!std::string_view(format::kMagic.data(), format::kMagic.size()).starts_with(magic)) {
    throw DumpError("is not a cuguard dump");
  }
  if (start.size() < offsetof(format::Header, sections)) {
    throw DumpError(fmt::format("is cut inside its header, after {} bytes", start.size()));
  }
  if (header_.version == 0) throw DumpError("is damaged: its format version is 0");
  if (header_.version > format::kVersion) {
    throw DumpError(
        fmt::format("has format version {}, and this cuguard reads up to {}: upgrade it",
                    header_.version, format::kVersion));
  }
}

void DumpFile::check_sections() {
  const bool cut = size_ < header_.file_size;
  bool hides_notes = size_ < kFirstHeaderSize;
  uint64_t claimed = 0;
  const uint32_t count = std::min<uint32_t>(header_.section_count, format::kMaxSections);
  for (uint32_t index = 0; index < count; ++index) {
    format::Section section = header_.sections[index];
    if (section.kind == format::SectionKind::None || section.count == 0) continue;
    const bool sane = section.entry_size != 0 && section.entry_size <= kPage &&
                      section.offset >= kFirstHeaderSize && section.offset <= size_;
    const uint64_t room = sane ? std::min(size_ - section.offset, size_ - claimed) : 0;
    const uint64_t fitting = sane ? room / section.entry_size : 0;
    if (section.count > fitting && !cut) note_damage({Damage::Kind::SectionTable});
    hides_notes |= section.count > fitting && section.kind == format::SectionKind::Journal;
    section.count = std::min(section.count, fitting);
    claimed += section.count * section.entry_size;
    if (section.count != 0) sections_.push_back(section);
  }
  if (cut) note_damage({.kind = Damage::Kind::Cut, .size = size_, .hides_notes = hides_notes});
}

void DumpFile::note_damage(const Damage& what) {
  if (std::ranges::find(damage_, what) == damage_.end()) damage_.push_back(what);
}

std::string_view DumpFile::read(uint64_t offset, size_t size, size_t ahead) {
  if (offset >= size_) return {};
  if (bytes_) return std::string_view(*bytes_).substr(offset, size);
  if (offset < buffer_offset_ || offset + size > buffer_offset_ + buffer_size_) {
    const size_t wanted = std::min<uint64_t>(std::max(size, ahead), size_ - offset);
    if (buffer_.size() < wanted) buffer_.resize(wanted);
    buffer_offset_ = offset;
    buffer_size_ = 0;
    const int descriptor = unpacked_.file ? fileno(unpacked_.file.get()) : descriptor_.value;
    while (buffer_size_ < wanted) {
      const ssize_t got = pread(descriptor, buffer_.data() + buffer_size_, wanted - buffer_size_,
                                static_cast<off_t>(unpacked_.offset + offset + buffer_size_));
      if (got < 0 && errno == EINTR) continue;
      if (got < 0) note_damage({.kind = Damage::Kind::ReadError, .error = errno});
      if (got <= 0) break;
      buffer_size_ += static_cast<size_t>(got);
    }
  }
  return std::string_view(buffer_.data(), buffer_size_).substr(offset - buffer_offset_, size);
}

const format::Section* DumpFile::find(format::SectionKind kind, size_t entry_size) {
  const auto found = std::ranges::find(sections_, kind, &format::Section::kind);
  if (found == sections_.end()) return nullptr;
  if (found->entry_size >= std::min(entry_size, kSmallestEntry)) return &*found;
  note_damage({Damage::Kind::SectionTable});
  return nullptr;
}

void DumpFile::each_chunk(format::SectionKind kind, size_t entry_size, uint64_t limit,
                          const std::function<void(std::string_view, size_t)>& visit) {
  const format::Section* section = find(kind, entry_size);
  if (section == nullptr) return;
  const uint64_t stride = section->entry_size;
  const uint64_t count = std::min(section->count, limit);
  for (uint64_t first = 0; first < count; first += kChunk / stride) {
    const uint64_t entries = std::min(kChunk / stride, count - first);
    visit(read(section->offset + first * stride, entries * stride), stride);
  }
}

void DumpFile::prefetch(format::SectionKind kind) {
  const format::Section* section = find(kind, 1);
  if (section == nullptr || descriptor_.value < 0) return;
  // The kernel cuts a longer request to the device's own limit.
  for (uint64_t at = 0; at < section->count * section->entry_size; at += kChunk) {
    posix_fadvise(descriptor_.value, static_cast<off_t>(section->offset + at), kChunk,
                  POSIX_FADV_WILLNEED);
  }
}

std::optional<format::Frame> DumpFile::frame(uint32_t index) {
  const format::Section* section = find(format::SectionKind::Frames, sizeof(format::Frame));
  if (section == nullptr || index >= section->count) return std::nullopt;
  const uint64_t offset = section->offset + uint64_t{index} * section->entry_size;
  // A parent mostly lies just below its child, so one page serves most of a stack.
  const size_t before = offset % kPage;
  const std::string_view bytes = read(offset - before, before + section->entry_size, kPage);
  if (bytes.size() < before + section->entry_size) return std::nullopt;
  return stored<format::Frame>(bytes.substr(before));
}

void DumpFile::each_note(const std::function<void(NoteView&)>& visit) {
  uint64_t seen = 0;
  for (const format::Section& section : sections_) {
    if (section.kind == format::SectionKind::Journal) read_journal(section, seen, visit);
  }
}

void DumpFile::read_journal(const format::Section& section, uint64_t& seen,
                            const std::function<void(NoteView&)>& visit) {
  for (uint64_t at = 0; at + sizeof(format::Note) <= section.count;) {
    const size_t ahead = at == 0 ? kPage : kChunk;
    format::Note note{};
    const std::string_view head = read(section.offset + at, sizeof note, ahead);
    if (head.size() < sizeof note) return;
    std::memcpy(&note, head.data(), sizeof note);
    if (note.size == 0) return;
    if (note.size % 8 != 0 || note.size < sizeof note || note.size > section.count - at) {
      if (size_ >= header_.file_size) note_damage({Damage::Kind::Notes});
      return;
    }
    seen += note.size;
    if (seen > kMostNoteBytes) return note_damage({Damage::Kind::TooManyNotes});
    const std::string_view whole = read(section.offset + at, note.size, ahead);
    at += note.size;
    if (note.kind == format::NoteKind::Unfinished || whole.size() < sizeof note + note.fixed_size)
      continue;
    NoteView view{note.kind,
                  note.time,
                  whole.substr(sizeof note, note.fixed_size),
                  whole.substr(sizeof note + note.fixed_size),
                  header_.version,
                  section.offset + at - note.size};
    visit(view);
  }
}

}  // namespace cuguard::tool

// An entry is a file that holds its key, its bytes and a checksum of both. It is named by a hash of
// the key, and appears whole, by renaming.
#include "core/disk_cache.hpp"

#include <sys/stat.h>
#include <unistd.h>

#include <algorithm>
#include <cstdlib>
#include <filesystem>
#include <fstream>
#include <functional>
#include <vector>

#include "core/error.hpp"

namespace hl {
namespace {

namespace fs = std::filesystem;

constexpr std::uintmax_t kMostBytes = 256 << 20;
constexpr std::string_view kExtension = ".kernel";
constexpr std::size_t kDigits = 16;

std::string hash_of(std::string_view text) {
  const std::string digits = join(std::hex, std::hash<std::string_view>()(text));
  return std::string(kDigits - digits.size(), '0') + digits;
}

// Entries are code that will be run, so a folder that anyone else could write to is not used.
std::optional<fs::path> find_folder() {
  constexpr std::pair<const char*, const char*> kPlaces[] = {
      {"HOTLOOP_CACHE_DIR", ""}, {"XDG_CACHE_HOME", "/hotloop"}, {"HOME", "/.cache/hotloop"}};
  for (const auto& [variable, rest] : kPlaces) {
    const char* value = std::getenv(variable);
    if (value == nullptr || *value == '\0') continue;
    const fs::path folder = fs::path(join(value, rest)) / "kernels";
    std::error_code ignored;
    fs::create_directories(folder.parent_path(), ignored);
    mkdir(folder.c_str(), S_IRWXU);
    struct stat status = {};
    const bool is_private = stat(folder.c_str(), &status) == 0 && status.st_uid == geteuid() &&
                            (status.st_mode & (S_IWGRP | S_IWOTH)) == 0;
    return is_private ? std::optional(folder) : std::nullopt;
  }
  return std::nullopt;
}

fs::path entry_in(const fs::path& folder, std::string_view key) {
  return folder / join(hash_of(key), kExtension);
}

// Removes the entries that were used longest ago, and any drafts as old as they.
void trim(const fs::path& folder) {
  std::vector<std::tuple<fs::file_time_type, std::uintmax_t, fs::path>> entries;
  for (const fs::directory_entry& it : fs::directory_iterator(folder)) {
    if (it.path().filename().string().find(kExtension) == kDigits)
      entries.emplace_back(it.last_write_time(), it.file_size(), it.path());
  }
  std::ranges::sort(entries, std::greater());
  std::uintmax_t total = 0;
  for (const auto& [used, bytes, path] : entries) {
    total += bytes;
    if (total > kMostBytes) fs::remove(path);
  }
}

}  // namespace

std::optional<std::string> read_cached(std::string_view key) {
  const std::optional<fs::path> folder = find_folder();
  if (!folder) return std::nullopt;
  const fs::path path = entry_in(*folder, key);
  std::error_code failure;
  const std::uintmax_t size = fs::file_size(path, failure);
  if (failure || size < key.size() + kDigits || size > kMostBytes) return std::nullopt;
  std::string all(size, '\0');
  std::ifstream(path, std::ios::binary).read(all.data(), static_cast<std::streamsize>(size));
  const std::string_view checked = std::string_view(all).substr(0, size - kDigits);
  if (!checked.starts_with(key) || !all.ends_with(hash_of(checked))) return std::nullopt;
  fs::last_write_time(path, fs::file_time_type::clock::now(), failure);
  return std::string(checked.substr(key.size()));
}

void write_cached(std::string_view key, std::string_view bytes) {
  const std::optional<fs::path> folder = find_folder();
  if (!folder) return;
  const fs::path path = entry_in(*folder, key);
  std::string draft = path.string() + "XXXXXX";
  const int descriptor = mkstemp(draft.data());
  if (descriptor < 0) return;
  close(descriptor);
  const std::string checked = join(key, bytes);
  std::ofstream(draft, std::ios::binary) << checked << hash_of(checked);
  try {
    fs::rename(draft, path);
    trim(*folder);
  } catch (const fs::filesystem_error&) {
    unlink(draft.c_str());  // another process may be trimming too
  }
}

}  // namespace hl

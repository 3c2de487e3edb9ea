// A cache in memory, which drops what was used longest ago.
#pragma once

#include <list>
#include <memory>
#include <mutex>
#include <string>
#include <string_view>
#include <type_traits>
#include <unordered_map>

namespace hl {

// Adds the bytes of some values to a key.
template <class... Values>
void add_to_key(std::string& key, const Values&... values) {
  static_assert((std::has_unique_object_representations_v<Values> && ...));
  (key.append(reinterpret_cast<const char*>(&values), sizeof values), ...);
}

template <class Values>
void add_all_to_key(std::string& key, const Values& values) {
  static_assert(std::has_unique_object_representations_v<typename Values::value_type>);
  add_to_key(key, values.size());
  if (!values.empty())
    key.append(reinterpret_cast<const char*>(values.data()), values.size() * sizeof values[0]);
}

template <class Value>
class Recent {
 public:
  // make() gives a shared pointer. It runs with no lock held, so threads that race may each call
  // it.
  template <class Make>
  std::shared_ptr<Value> find(const std::string& key, const Make& make, bool may_drop = true) {
    std::list<Entry> dropped;  // after the lock is released
    std::unique_lock lock(mutex_);
    if (std::shared_ptr<Value> found = use(key)) return found;
    lock.unlock();
    std::shared_ptr<Value> made = make();
    lock.lock();
    if (std::shared_ptr<Value> found = use(key)) return found;
    std::list<Entry> added = {{key, made}};
    places_.emplace(added.front().key, added.begin());
    entries_.splice(entries_.begin(), added);
    key_bytes_ += key.size();
    while (may_drop && entries_.size() > 1 &&
           (entries_.size() > kMostEntries || key_bytes_ > kMostKeyBytes)) {
      dropped.splice(dropped.begin(), entries_, std::prev(entries_.end()));
      places_.erase(dropped.front().key);
      key_bytes_ -= dropped.front().key.size();
    }
    return made;
  }

 private:
  static constexpr std::size_t kMostEntries = 256;
  static constexpr std::size_t kMostKeyBytes = 4 << 20;  // since a value grows with its key

  struct Entry {
    std::string key;
    std::shared_ptr<Value> value;
  };

  std::shared_ptr<Value> use(const std::string& key) {
    const auto found = places_.find(key);
    if (found == places_.end()) return nullptr;
    entries_.splice(entries_.begin(), entries_, found->second);
    return found->second->value;
  }

  std::mutex mutex_;
  std::list<Entry> entries_;  // the latest first
  std::unordered_map<std::string_view, typename std::list<Entry>::iterator> places_;
  std::size_t key_bytes_ = 0;
};

// The process's one cache of such values. It is never destroyed, as threads may use it during exit.
template <class Value>
Recent<const Value>& recent() {
  static auto* const kCache = new Recent<const Value>;
  return *kCache;
}

}  // namespace hl

#pragma once

#include <algorithm>
#include <numeric>
#include <string>
#include <string_view>
#include <vector>

#include "fs/protocol/types.h"

namespace rdmafs::client {

/// A name in a directory.
struct ListedName {
  std::string name;
  fs::FileId id{};
  uint32_t type = 0;

  static auto fields(auto& m) { return std::tie(m.name, m.id, m.type); }
};

/// A directory's whole listing, in 20 bytes for each name and the name itself.
class KeptListing {
 public:
  /// So that an offset into the names fits 32 bits.
  static constexpr size_t kMaxNames = 1 << 24;

  /// A name has at most 255 bytes.
  explicit KeptListing(const std::vector<ListedName>& listing) {
    entries_.reserve(listing.size());
    for (const ListedName& listed : listing) {
      entries_.push_back({listed.id, static_cast<uint32_t>(names_.size()),
                          static_cast<uint16_t>(listed.type),
                          static_cast<uint8_t>(listed.name.size())});
      names_ += listed.name;
    }
    names_.shrink_to_fit();
  }

  [[nodiscard]] size_t size() const { return entries_.size(); }

  /// In the order in which they were given.
  [[nodiscard]] std::vector<ListedName> all() const {
    std::vector<ListedName> listing;
    listing.reserve(size());
    for (uint32_t n = 0; n < size(); ++n)
      listing.push_back({std::string(name_at(n)), entries_[n].id, entries_[n].type});
    return listing;
  }

  /// kNone if it has no such name.
  fs::FileId find(std::string_view name) {
    const auto name_of = [this](uint32_t n) { return name_at(n); };
    if (by_name_.size() != size()) {  // A walk never asks.
      by_name_.resize(size());
      std::iota(by_name_.begin(), by_name_.end(), 0);
      std::ranges::sort(by_name_, {}, name_of);
    }
    const auto found = std::ranges::lower_bound(by_name_, name, {}, name_of);
    return found != by_name_.end() && name_at(*found) == name ? entries_[*found].id
                                                              : fs::FileId::kNone;
  }

 private:
  struct Entry {
    fs::FileId id{};
    uint32_t name_offset = 0;
    uint16_t type = 0;
    uint8_t name_size = 0;
  };

  [[nodiscard]] std::string_view name_at(uint32_t n) const {
    return std::string_view(names_).substr(entries_[n].name_offset, entries_[n].name_size);
  }

  std::string names_;
  std::vector<Entry> entries_;
  std::vector<uint32_t> by_name_;
};

}  // namespace rdmafs::client

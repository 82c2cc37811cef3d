#pragma once

#include <functional>
#include <vector>

#include "fs/protocol/rpcs.h"

namespace rdmafs::test {

/// Fills in a request of any type from its list of fields, so that no RPC and no id is overlooked.
struct RequestMaker {
  /// For the request's FileIds, in order. Those beyond the end are kNone.
  std::vector<fs::FileId> ids;
  /// What every flag is. It also picks between two values of each enum, and of each name.
  bool flags = false;
  /// How many FileIds make() has met.
  size_t id_count = 0;

  template <class Rpc>
  typename Rpc::Request make() {
    typename Rpc::Request request;
    id_count = 0;
    fill(request);
    if constexpr (requires { request.payload; }) request.payload = Buffer::copy_of("!");
    if constexpr (std::is_same_v<Rpc, fs::Create>) request.mode = S_IFREG | 0644;
    if constexpr (std::is_same_v<Rpc, fs::Reclaim>) {
      std::vector<fs::Reclaim::Item> items;
      fill(items);
      request.payload = Buffer::copy_of(encode(items));
    }
    return request;
  }

 private:
  template <class T>
  void fill(T& field) {
    if constexpr (std::is_same_v<T, fs::FileId>) {
      field = id_count < ids.size() ? ids[id_count] : fs::FileId::kNone;
      ++id_count;
    } else if constexpr (std::is_same_v<T, fs::ExpectedObject>) {
      field = {.generation = 1};
    } else if constexpr (Record<T>) {
      std::apply([&](auto&... each) { (this->fill(each), ...); }, T::fields(field));
    } else if constexpr (std::is_same_v<T, bool>) {
      field = flags;
    } else if constexpr (std::is_enum_v<T>) {
      field = static_cast<T>(flags ? 0 : 2);
    } else if constexpr (std::is_integral_v<T>) {
      field = 1;
    } else if constexpr (std::is_same_v<T, std::string>) {
      field = flags ? "user.new" : "user.old";
    } else if constexpr (requires { field.has_value(); }) {
      fill(field.emplace(typename T::value_type{}));
    } else if constexpr (requires { field.emplace_back(); }) {
      fill(field.emplace_back());
    }
  }
};

}  // namespace rdmafs::test

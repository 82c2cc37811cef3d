#include "tests/fuzz/fuzz.h"

#include <cstdlib>
#include <map>

namespace rdmafs::fuzz {
namespace {

using Target = void (*)(FuzzedDataProvider&);

Target chosen_target() {
  const std::map<std::string_view, Target> targets{
      {"exchange", try_exchange}, {"handshake", try_handshake}, {"key", try_key},
      {"options", try_options},   {"reply", try_reply},         {"request", try_request},
      {"sealed", try_sealed},     {"stream", try_stream},       {"volume", try_volume}};
  const char* name = std::getenv("RDMAFS_FUZZ");
  if (name != nullptr && targets.contains(name)) return targets.at(name);
  fmt::print(stderr, "set RDMAFS_FUZZ to one of:");
  for (const auto& target : targets) fmt::print(stderr, " {}", target.first);
  fmt::print(stderr, "\n");
  std::_Exit(2);
}

}  // namespace

UvLoop& loop() {
  static UvLoop shared;
  return shared;
}

ScriptedLink::ScriptedLink(FuzzedDataProvider& input) : Link(loop()) {
  constexpr size_t kMaxSpelledPayloadBytes = 4096;
  while (input.remaining_bytes() > 0) {
    Frame frame{.kind = input.PickValueInArray(
                    {FrameKind::kRequest, FrameKind::kReply, FrameKind::kNotice}),
                .head = input.ConsumeRandomLengthString(kMaxHeadBytes)};
    if (frame.kind != FrameKind::kNotice) {
      frame.slot = input.ConsumeIntegralInRange<uint16_t>(0, kMaxSlots - 1);
      frame.payload = Buffer::copy_of(input.ConsumeRandomLengthString(kMaxSpelledPayloadBytes));
    }
    if (frame.kind == FrameKind::kRequest) {
      frame.reply_capacity =
          input.ConsumeIntegralInRange<uint32_t>(0, kMaxPayloadBytes - frame.payload.size());
    }
    deliver(std::move(frame));
  }
  abort({ECONNRESET, "the input has ended"});
}

bool ScriptedLink::is_valid(const Frame& frame) {
  return is_valid_frame(frame.kind, frame.slot, frame.head.size(), frame.payload.size(),
                        frame.reply_capacity);
}

}  // namespace rdmafs::fuzz

extern "C" int LLVMFuzzerTestOneInput(const uint8_t* data, size_t size) {
  static const auto target = rdmafs::fuzz::chosen_target();
  FuzzedDataProvider input(data, size);
  target(input);
  return 0;
}

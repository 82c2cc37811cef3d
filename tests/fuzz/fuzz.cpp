#include "tests/fuzz/fuzz.h"

namespace rdmafs::fuzz {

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
  FuzzedDataProvider input(data, size);
  rdmafs::fuzz::try_input(input);
  return 0;
}

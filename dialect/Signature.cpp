//===- Signature.cpp - The parameters of a kernel -------------------------===//

#include "dialect/Signature.h"

using namespace mlir;
using namespace mlir::bmm;

ArrayAttr bmm::getAccesses(KernelOp kernel, Role role) {
  return std::array{kernel.getFactors(), kernel.getModifiers(),
                    kernel.getInputs(), kernel.getOutputs()}[size_t(role)];
}

static std::string getOperandName(Role role, unsigned operand) {
  if (role == Role::Factor)
    return operand ? "rhs" : "lhs";
  return std::array{"", "with", "in", "out"}[size_t(role)] +
         std::to_string(operand);
}

Signature::Signature(KernelOp kernel) {
  size_t loops = kernel.getSizes().size();
  auto getLoopName = [&](size_t loop) {
    return loop + 3 < loops ? "b" + std::to_string(loop)
                            : std::string(1, "mnk"[loop + 3 - loops]);
  };
  for (auto [loop, size] : llvm::enumerate(kernel.getSizes()))
    if (ShapedType::isDynamic(size))
      numbers.push_back({.kind = Parameter::Size,
                         .loop = unsigned(loop),
                         .name = getLoopName(loop)});

  Schedule schedule = kernel.getSchedule().getValue();
  for (Role role : kRoles) {
    if (role == Role::Output && schedule.streamK)
      pointers.push_back({.kind = Parameter::Flags, .name = "flags"});
    for (auto [operand, access] :
         llvm::enumerate(getAccesses(kernel, role).getAsRange<AccessAttr>())) {
      auto add = [&](auto &list, Parameter::Kind kind, size_t sibling,
                     size_t loop, const Twine &suffix) {
        list.push_back({kind, access, role, unsigned(operand),
                        unsigned(sibling), unsigned(loop),
                        (getOperandName(role, operand) + suffix).str()});
      };
      for (int64_t sibling = 0; sibling <= access.getSiblings(); ++sibling) {
        std::string number = sibling ? std::to_string(sibling) : "";
        if (!access.getIota())
          add(pointers, Parameter::Buffer, sibling, 0, number);
        else if (!access.getRemap())
          add(numbers, Parameter::Start, 0, 0, "_start");
        if (access.getMapped())
          add(tensorMaps, Parameter::TensorMap, sibling, 0, number + "_map");
      }
      for (auto [loop, stride] : llvm::enumerate(access.getStrides()))
        if (ShapedType::isDynamic(stride))
          add(numbers, Parameter::Stride, 0, loop,
              "_stride_" + getLoopName(loop));
      if (access.getTerms() > 1)
        add(numbers, Parameter::TermStride, 0, 0, "_stride_term");
      for (int64_t dim = 0; dim < access.getIndexed(); ++dim) {
        add(numbers, Parameter::TableSize, 0, dim, "_size" + Twine(dim));
        add(numbers, Parameter::TableStride, 0, dim, "_stride" + Twine(dim));
      }
    }
  }
  if (schedule.streamK || schedule.callsLibrary())
    pointers.push_back({.kind = Parameter::Scratch, .name = "scratch"});
  if (kernel.getPartial())
    numbers.push_back({.kind = Parameter::PartLength, .name = "part_length"});
}

unsigned Signature::findBuffer(const Parameter &tensorMap) const {
  return llvm::find_if(pointers,
                       [&](const Parameter &pointer) {
                         return pointer.kind == Parameter::Buffer &&
                                pointer.role == tensorMap.role &&
                                pointer.operand == tensorMap.operand &&
                                pointer.sibling == tensorMap.sibling;
                       }) -
         pointers.begin();
}

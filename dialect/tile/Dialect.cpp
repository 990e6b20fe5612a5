//===- Dialect.cpp - The tile dialect, and its syntax ---------------------===//

#include "dialect/tile/Ops.h"

using namespace mlir;
using namespace mlir::bmm;
using namespace mlir::bmm::tile;

/// The parameters keep the names that they were written with.
static ParseResult parseBody(OpAsmParser &parser, ArrayAttr &names,
                             Region &body) {
  SmallVector<OpAsmParser::Argument> parameters;
  if (parser.parseArgumentList(parameters, AsmParser::Delimiter::Paren,
                               /*allowType=*/true) ||
      parser.parseRegion(body, parameters))
    return failure();
  if (body.empty())
    body.emplaceBlock();
  names = parser.getBuilder().getStrArrayAttr(
      llvm::map_to_vector(parameters, [](OpAsmParser::Argument &parameter) {
        return parameter.ssaName.name.drop_front();
      }));
  return success();
}

static void printBody(OpAsmPrinter &printer, Operation *, ArrayAttr,
                      Region &body) {
  printer << "(";
  llvm::interleaveComma(body.getArguments(), printer, [&](BlockArgument a) {
    printer.printRegionArgument(a);
  });
  printer << ") ";
  printer.printRegion(body, /*printEntryBlockArgs=*/false);
}

static ParseResult
parseSameTypes(OpAsmParser &parser,
               ArrayRef<OpAsmParser::UnresolvedOperand> operands,
               SmallVectorImpl<Type> &types) {
  Type type;
  if (parser.parseType(type))
    return failure();
  types.assign(operands.size(), type);
  return success();
}

static void printSameTypes(OpAsmPrinter &printer, Operation *, OperandRange,
                           TypeRange types) {
  printer << types.front();
}

#include "dialect/tile/Dialect.cpp.inc"
#define GET_OP_CLASSES
#include "dialect/tile/Ops.cpp.inc"

void TileDialect::initialize() {
  registerTypes();
  addOperations<
#define GET_OP_LIST
#include "dialect/tile/Ops.cpp.inc"
      >();
}

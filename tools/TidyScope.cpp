//===- TidyScope.cpp - Keeps clang-tidy out of upstream headers -----------===//
//
// Checks that look at names or at a node's parents walk the whole translation
// unit, and MLIR's headers are most of it. Loaded with --load, this plugin
// limits those walks to the project's declarations.
//
//===----------------------------------------------------------------------===//

#include "clang/AST/ASTConsumer.h"
#include "clang/AST/ASTContext.h"
#include "clang/Frontend/FrontendPluginRegistry.h"

using namespace clang;

namespace {
class ScopeConsumer : public ASTConsumer {
  void HandleTranslationUnit(ASTContext &context) override {
    std::vector<Decl *> own;
    // What the precompiled header holds is upstream's, and stays unread.
    for (Decl *decl : context.getTranslationUnitDecl()->noload_decls())
      if (!context.getSourceManager().isInSystemHeader(decl->getLocation()))
        own.push_back(decl);
    context.setTraversalScope(own);
  }
};

class ScopeAction : public PluginASTAction {
  std::unique_ptr<ASTConsumer> CreateASTConsumer(CompilerInstance &,
                                                 StringRef) override {
    return std::make_unique<ScopeConsumer>();
  }
  bool ParseArgs(const CompilerInstance &,
                 const std::vector<std::string> &) override {
    return true;
  }
  ActionType getActionType() override { return AddBeforeMainAction; }
};
} // namespace

// NOLINTBEGIN(bugprone-throwing-static-initialization): it cannot throw
static FrontendPluginRegistry::Add<ScopeAction>
    registration("tidy-scope", "Visit only the project's declarations");
// NOLINTEND(bugprone-throwing-static-initialization)

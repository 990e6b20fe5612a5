//===- Main.cpp - The executable of any tool ------------------------------===//

#include "tools/Tools.h"

int main(int argc, char **argv) { return BMM_MAIN(argc, argv); }

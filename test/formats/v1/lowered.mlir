#loop_unroll = #llvm.loop_unroll<disable = true>
#map = affine_map<() -> (32)>
#map1 = affine_map<() -> ()>
#map2 = affine_map<() -> (32, 1001, 1, 1001, 1001)>
#loop_annotation = #llvm.loop_annotation<unroll = #loop_unroll>
module attributes {bmm.target = #bmm.target<name = "sm_90a">} {
  func.func @centered(%arg0: tensor<32x1001xf32>) -> tensor<32x1001xf32> {
    %0 = bmm.launch @bmm_rows_f32_row_1x1024x1(%arg0) {blocks = #map, cluster = 1 : i64, result_sizes = #map1, scalars = #map2, shared_bytes = 144 : i64, tensor_maps = [], threads = 256 : i64} : (tensor<32x1001xf32>) -> tensor<32x1001xf32>
    return %0 : tensor<32x1001xf32>
  }
  module @bmm_rows_f32_row_1x1024x1 attributes {bmm.target = #bmm.target<name = "sm_90a">} {
    llvm.mlir.global external @shared_memory() {addr_space = 3 : i32, alignment = 1024 : i64} : !llvm.array<0 x i8>
    llvm.func @bmm_rows_f32_row_1x1024x1(%arg0: !llvm.ptr<1>, %arg1: !llvm.ptr<1>, %arg2: i64, %arg3: i64, %arg4: i64, %arg5: i64, %arg6: i64) attributes {nvvm.kernel, nvvm.maxntid = array<i32: 256, 1, 1>, nvvm.minctasm = 6 : i32} {
      %true = arith.constant true
      %c-8_i32 = arith.constant -8 : i32
      %c16_i32 = arith.constant 16 : i32
      %c31_i32 = arith.constant 31 : i32
      %c8_i32 = arith.constant 8 : i32
      %cst = arith.constant 0.000000e+00 : f32
      %c15_i32 = arith.constant 15 : i32
      %c2_i32 = arith.constant 2 : i32
      %c-1_i32 = arith.constant -1 : i32
      %c1024_i32 = arith.constant 1024 : i32
      %c1025_i32 = arith.constant 1025 : i32
      %c3_i32 = arith.constant 3 : i32
      %c4_i32 = arith.constant 4 : i32
      %c256_i32 = arith.constant 256 : i32
      %c32_i32 = arith.constant 32 : i32
      %c0_i32 = arith.constant 0 : i32
      %c1_i32 = arith.constant 1 : i32
      %0 = arith.trunci %arg2 : i64 to i32
      %1 = arith.trunci %arg3 : i64 to i32
      %2 = arith.trunci %arg5 : i64 to i32
      %3 = arith.trunci %arg6 : i64 to i32
      %4 = nvvm.read.ptx.sreg.tid.x range <i32, 0, 256> : i32
      %5 = arith.remui %4, %c32_i32 : i32
      %6 = arith.divui %4, %c32_i32 : i32
      %7 = nvvm.read.ptx.sreg.ctaid.x : i32
      %8 = llvm.mlir.addressof @shared_memory : !llvm.ptr<3>
      %9 = arith.divui %4, %c256_i32 : i32
      %10 = arith.addi %7, %9 : i32
      %11 = arith.subi %0, %c1_i32 : i32
      %12 = arith.minsi %10, %11 : i32
      %13 = arith.remui %4, %c256_i32 : i32
      %14 = arith.muli %13, %c4_i32 : i32
      %15 = arith.muli %12, %2 : i32
      %16 = arith.addi %15, %14 : i32
      %17 = arith.andi %16, %c3_i32 : i32
      %18 = arith.subi %c0_i32, %17 : i32
      %19 = arith.addi %14, %18 : i32
      nvvm.griddepcontrol  wait
      %20 = nvvm.read.ptx.sreg.nctaid.x : i32
      %21 = arith.subi %20, %7 : i32
      %22 = arith.cmpi slt, %21, %c1025_i32 : i32
      scf.if %22 {
        nvvm.griddepcontrol  launch_dependents
      }
      %23 = arith.cmpi slt, %10, %0 : i32
      %24 = arith.subi %1, %c1_i32 : i32
      %25 = arith.subi %24, %19 : i32
      %26 = arith.andi %25, %c3_i32 : i32
      %27 = arith.subi %24, %26 : i32
      %28 = arith.addi %15, %27 : i32
      %29 = arith.addi %28, %c3_i32 : i32
      %30 = arith.cmpi sgt, %2, %c0_i32 : i32
      %31 = arith.select %30, %11, %c0_i32 : i32
      %32 = arith.muli %31, %2 : i32
      %33 = arith.addi %32, %24 : i32
      %34 = arith.cmpi sgt, %29, %33 : i32
      %35 = scf.if %34 -> (vector<4xf32>) {
        %76 = arith.minsi %27, %24 : i32
        %77 = arith.addi %15, %76 : i32
        %78 = llvm.getelementptr %arg0[%77] : (!llvm.ptr<1>, i32) -> !llvm.ptr<1>, f32
        %79 = llvm.load %78 {alignment = 4 : i64} : !llvm.ptr<1> -> f32
        %80 = arith.addi %27, %c1_i32 : i32
        %81 = arith.minsi %80, %24 : i32
        %82 = arith.addi %15, %81 : i32
        %83 = llvm.getelementptr %arg0[%82] : (!llvm.ptr<1>, i32) -> !llvm.ptr<1>, f32
        %84 = llvm.load %83 {alignment = 4 : i64} : !llvm.ptr<1> -> f32
        %85 = arith.addi %27, %c2_i32 : i32
        %86 = arith.minsi %85, %24 : i32
        %87 = arith.addi %15, %86 : i32
        %88 = llvm.getelementptr %arg0[%87] : (!llvm.ptr<1>, i32) -> !llvm.ptr<1>, f32
        %89 = llvm.load %88 {alignment = 4 : i64} : !llvm.ptr<1> -> f32
        %90 = arith.addi %27, %c3_i32 : i32
        %91 = arith.minsi %90, %24 : i32
        %92 = arith.addi %15, %91 : i32
        %93 = llvm.getelementptr %arg0[%92] : (!llvm.ptr<1>, i32) -> !llvm.ptr<1>, f32
        %94 = llvm.load %93 {alignment = 4 : i64} : !llvm.ptr<1> -> f32
        %95 = vector.from_elements %79, %84, %89, %94 : vector<4xf32>
        %96 = arith.subi %27, %c4_i32 : i32
        %97 = arith.minsi %19, %96 : i32
        %98 = arith.addi %15, %97 : i32
        %99 = llvm.getelementptr %arg0[%98] : (!llvm.ptr<1>, i32) -> !llvm.ptr<1>, f32
        %100 = llvm.load %99 {alignment = 16 : i64} : !llvm.ptr<1> -> vector<4xf32>
        %101 = arith.cmpi slt, %19, %27 : i32
        %102 = arith.select %101, %100, %95 : vector<4xf32>
        scf.yield %102 : vector<4xf32>
      } else {
        %76 = arith.minsi %19, %27 : i32
        %77 = arith.addi %15, %76 : i32
        %78 = llvm.getelementptr %arg0[%77] : (!llvm.ptr<1>, i32) -> !llvm.ptr<1>, f32
        %79 = llvm.load %78 {alignment = 16 : i64} : !llvm.ptr<1> -> vector<4xf32>
        scf.yield %79 : vector<4xf32>
      }
      %36 = arith.subi %1, %19 : i32
      %37 = arith.minsi %36, %c4_i32 : i32
      %38 = arith.maxsi %37, %c0_i32 : i32
      %39 = arith.shli %c1_i32, %38 : i32
      %40 = arith.subi %39, %c1_i32 : i32
      %41 = arith.subi %c0_i32, %19 : i32
      %42 = arith.minsi %41, %c4_i32 : i32
      %43 = arith.maxsi %42, %c0_i32 : i32
      %44 = arith.shli %c1_i32, %43 : i32
      %45 = arith.subi %44, %c1_i32 : i32
      %46 = arith.xori %45, %c-1_i32 : i32
      %47 = arith.andi %40, %46 : i32
      %48 = arith.cmpi eq, %47, %c15_i32 : i32
      %49 = scf.if %48 -> (f32) {
        %76 = vector.shuffle %35, %35 [0, 1] : vector<4xf32>, vector<4xf32>
        %77 = vector.shuffle %35, %35 [2, 3] : vector<4xf32>, vector<4xf32>
        %78 = arith.addf %76, %77 : vector<2xf32>
        %79 = vector.extract %78[0] : f32 from vector<2xf32>
        %80 = vector.extract %78[1] : f32 from vector<2xf32>
        %81 = arith.addf %79, %80 : f32
        scf.yield %81 : f32
      } else {
        %76 = arith.andi %47, %c1_i32 : i32
        %77 = arith.cmpi ne, %76, %c0_i32 : i32
        %78 = vector.extract %35[0] : f32 from vector<4xf32>
        %79 = arith.select %77, %78, %cst : f32
        %80 = arith.andi %47, %c2_i32 : i32
        %81 = arith.cmpi ne, %80, %c0_i32 : i32
        %82 = vector.extract %35[1] : f32 from vector<4xf32>
        %83 = arith.select %81, %82, %cst : f32
        %84 = arith.andi %47, %c4_i32 : i32
        %85 = arith.cmpi ne, %84, %c0_i32 : i32
        %86 = vector.extract %35[2] : f32 from vector<4xf32>
        %87 = arith.select %85, %86, %cst : f32
        %88 = arith.andi %47, %c8_i32 : i32
        %89 = arith.cmpi ne, %88, %c0_i32 : i32
        %90 = vector.extract %35[3] : f32 from vector<4xf32>
        %91 = arith.select %89, %90, %cst : f32
        %92 = vector.from_elements %79, %83, %87, %91 : vector<4xf32>
        %93 = vector.shuffle %92, %92 [0, 1] : vector<4xf32>, vector<4xf32>
        %94 = vector.shuffle %92, %92 [2, 3] : vector<4xf32>, vector<4xf32>
        %95 = arith.addf %93, %94 : vector<2xf32>
        %96 = vector.extract %95[0] : f32 from vector<2xf32>
        %97 = vector.extract %95[1] : f32 from vector<2xf32>
        %98 = arith.addf %96, %97 : f32
        %99 = llvm.inline_asm has_side_effects "", "=f,0" %98 : (f32) -> f32
        scf.yield %99 : f32
      }
      %50 = vector.broadcast %49 : f32 to vector<1xf32>
      %51 = scf.for %arg7 = %c1024_i32 to %c1024_i32 step %c1024_i32 iter_args(%arg8 = %50) -> (vector<1xf32>)  : i32 {
        %76 = arith.addi %19, %arg7 : i32
        %77 = arith.subi %24, %76 : i32
        %78 = arith.andi %77, %c3_i32 : i32
        %79 = arith.subi %24, %78 : i32
        %80 = arith.addi %15, %79 : i32
        %81 = arith.addi %80, %c3_i32 : i32
        %82 = arith.cmpi sgt, %81, %33 : i32
        %83 = scf.if %82 -> (vector<4xf32>) {
          %100 = arith.minsi %79, %24 : i32
          %101 = arith.addi %15, %100 : i32
          %102 = llvm.getelementptr %arg0[%101] : (!llvm.ptr<1>, i32) -> !llvm.ptr<1>, f32
          %103 = llvm.load %102 {alignment = 4 : i64} : !llvm.ptr<1> -> f32
          %104 = arith.addi %79, %c1_i32 : i32
          %105 = arith.minsi %104, %24 : i32
          %106 = arith.addi %15, %105 : i32
          %107 = llvm.getelementptr %arg0[%106] : (!llvm.ptr<1>, i32) -> !llvm.ptr<1>, f32
          %108 = llvm.load %107 {alignment = 4 : i64} : !llvm.ptr<1> -> f32
          %109 = arith.addi %79, %c2_i32 : i32
          %110 = arith.minsi %109, %24 : i32
          %111 = arith.addi %15, %110 : i32
          %112 = llvm.getelementptr %arg0[%111] : (!llvm.ptr<1>, i32) -> !llvm.ptr<1>, f32
          %113 = llvm.load %112 {alignment = 4 : i64} : !llvm.ptr<1> -> f32
          %114 = arith.addi %79, %c3_i32 : i32
          %115 = arith.minsi %114, %24 : i32
          %116 = arith.addi %15, %115 : i32
          %117 = llvm.getelementptr %arg0[%116] : (!llvm.ptr<1>, i32) -> !llvm.ptr<1>, f32
          %118 = llvm.load %117 {alignment = 4 : i64} : !llvm.ptr<1> -> f32
          %119 = vector.from_elements %103, %108, %113, %118 : vector<4xf32>
          %120 = arith.subi %79, %c4_i32 : i32
          %121 = arith.minsi %76, %120 : i32
          %122 = arith.addi %15, %121 : i32
          %123 = llvm.getelementptr %arg0[%122] : (!llvm.ptr<1>, i32) -> !llvm.ptr<1>, f32
          %124 = llvm.load %123 {alignment = 16 : i64} : !llvm.ptr<1> -> vector<4xf32>
          %125 = arith.cmpi slt, %76, %79 : i32
          %126 = arith.select %125, %124, %119 : vector<4xf32>
          scf.yield %126 : vector<4xf32>
        } else {
          %100 = arith.minsi %76, %79 : i32
          %101 = arith.addi %15, %100 : i32
          %102 = llvm.getelementptr %arg0[%101] : (!llvm.ptr<1>, i32) -> !llvm.ptr<1>, f32
          %103 = llvm.load %102 {alignment = 16 : i64} : !llvm.ptr<1> -> vector<4xf32>
          scf.yield %103 : vector<4xf32>
        }
        %84 = arith.subi %1, %76 : i32
        %85 = arith.minsi %84, %c4_i32 : i32
        %86 = arith.maxsi %85, %c0_i32 : i32
        %87 = arith.shli %c1_i32, %86 : i32
        %88 = arith.subi %87, %c1_i32 : i32
        %89 = arith.subi %c0_i32, %76 : i32
        %90 = arith.minsi %89, %c4_i32 : i32
        %91 = arith.maxsi %90, %c0_i32 : i32
        %92 = arith.shli %c1_i32, %91 : i32
        %93 = arith.subi %92, %c1_i32 : i32
        %94 = arith.xori %93, %c-1_i32 : i32
        %95 = arith.andi %88, %94 : i32
        %96 = arith.cmpi eq, %95, %c15_i32 : i32
        %97 = scf.if %96 -> (f32) {
          %100 = vector.shuffle %83, %83 [0, 1] : vector<4xf32>, vector<4xf32>
          %101 = vector.shuffle %83, %83 [2, 3] : vector<4xf32>, vector<4xf32>
          %102 = arith.addf %100, %101 : vector<2xf32>
          %103 = vector.extract %102[0] : f32 from vector<2xf32>
          %104 = vector.extract %102[1] : f32 from vector<2xf32>
          %105 = arith.addf %103, %104 : f32
          scf.yield %105 : f32
        } else {
          %100 = arith.andi %95, %c1_i32 : i32
          %101 = arith.cmpi ne, %100, %c0_i32 : i32
          %102 = vector.extract %83[0] : f32 from vector<4xf32>
          %103 = arith.select %101, %102, %cst : f32
          %104 = arith.andi %95, %c2_i32 : i32
          %105 = arith.cmpi ne, %104, %c0_i32 : i32
          %106 = vector.extract %83[1] : f32 from vector<4xf32>
          %107 = arith.select %105, %106, %cst : f32
          %108 = arith.andi %95, %c4_i32 : i32
          %109 = arith.cmpi ne, %108, %c0_i32 : i32
          %110 = vector.extract %83[2] : f32 from vector<4xf32>
          %111 = arith.select %109, %110, %cst : f32
          %112 = arith.andi %95, %c8_i32 : i32
          %113 = arith.cmpi ne, %112, %c0_i32 : i32
          %114 = vector.extract %83[3] : f32 from vector<4xf32>
          %115 = arith.select %113, %114, %cst : f32
          %116 = vector.from_elements %103, %107, %111, %115 : vector<4xf32>
          %117 = vector.shuffle %116, %116 [0, 1] : vector<4xf32>, vector<4xf32>
          %118 = vector.shuffle %116, %116 [2, 3] : vector<4xf32>, vector<4xf32>
          %119 = arith.addf %117, %118 : vector<2xf32>
          %120 = vector.extract %119[0] : f32 from vector<2xf32>
          %121 = vector.extract %119[1] : f32 from vector<2xf32>
          %122 = arith.addf %120, %121 : f32
          %123 = llvm.inline_asm has_side_effects "", "=f,0" %122 : (f32) -> f32
          scf.yield %123 : f32
        }
        %98 = vector.broadcast %97 : f32 to vector<1xf32>
        %99 = arith.addf %arg8, %98 : vector<1xf32>
        scf.yield %99 : vector<1xf32>
      } {loop_annotation = #loop_annotation}
      %52 = vector.extract %51[0] : f32 from vector<1xf32>
      %53 = nvvm.shfl.sync  bfly %c-1_i32, %52, %c1_i32, %c31_i32 : f32 -> f32
      %54 = arith.addf %52, %53 : f32
      %55 = nvvm.shfl.sync  bfly %c-1_i32, %54, %c2_i32, %c31_i32 : f32 -> f32
      %56 = arith.addf %54, %55 : f32
      %57 = nvvm.shfl.sync  bfly %c-1_i32, %56, %c4_i32, %c31_i32 : f32 -> f32
      %58 = arith.addf %56, %57 : f32
      %59 = nvvm.shfl.sync  bfly %c-1_i32, %58, %c8_i32, %c31_i32 : f32 -> f32
      %60 = arith.addf %58, %59 : f32
      %61 = nvvm.shfl.sync  bfly %c-1_i32, %60, %c16_i32, %c31_i32 : f32 -> f32
      %62 = arith.addf %60, %61 : f32
      %63 = arith.cmpi eq, %5, %c0_i32 : i32
      scf.if %63 {
        %76 = llvm.getelementptr %8[%6] : (!llvm.ptr<3>, i32) -> !llvm.ptr<3>, f32
        llvm.store %62, %76 {alignment = 4 : i64} : f32, !llvm.ptr<3>
      }
      nvvm.barrier0
      %64 = arith.andi %6, %c-8_i32 : i32
      %65 = arith.remui %5, %c8_i32 : i32
      %66 = arith.addi %64, %65 : i32
      %67 = llvm.getelementptr %8[%66] : (!llvm.ptr<3>, i32) -> !llvm.ptr<3>, f32
      %68 = llvm.load %67 {alignment = 4 : i64} : !llvm.ptr<3> -> f32
      %69 = nvvm.shfl.sync  bfly %c-1_i32, %68, %c1_i32, %c31_i32 : f32 -> f32
      %70 = arith.addf %68, %69 : f32
      %71 = nvvm.shfl.sync  bfly %c-1_i32, %70, %c2_i32, %c31_i32 : f32 -> f32
      %72 = arith.addf %70, %71 : f32
      %73 = nvvm.shfl.sync  bfly %c-1_i32, %72, %c4_i32, %c31_i32 : f32 -> f32
      %74 = arith.addf %72, %73 : f32
      %75 = vector.broadcast %74 : f32 to vector<4xf32>
      scf.if %23 {
        %76 = arith.subf %35, %75 : vector<4xf32>
        %77 = arith.muli %12, %3 : i32
        %78 = arith.addi %77, %19 : i32
        %79 = llvm.getelementptr %arg1[%78] : (!llvm.ptr<1>, i32) -> !llvm.ptr<1>, f32
        scf.if %48 {
          llvm.store %76, %79 {alignment = 16 : i64} : vector<4xf32>, !llvm.ptr<1>
        }
        %80 = arith.xori %48, %true : i1
        %81 = arith.cmpi slt, %19, %1 : i32
        %82 = arith.andi %80, %81 : i1
        scf.if %82 {
          %83 = arith.andi %47, %c1_i32 : i32
          %84 = arith.cmpi ne, %83, %c0_i32 : i32
          scf.if %84 {
            %91 = vector.extract %76[0] : f32 from vector<4xf32>
            llvm.store %91, %79 {alignment = 4 : i64} : f32, !llvm.ptr<1>
          }
          %85 = arith.andi %47, %c2_i32 : i32
          %86 = arith.cmpi ne, %85, %c0_i32 : i32
          scf.if %86 {
            %91 = llvm.getelementptr %79[1] : (!llvm.ptr<1>) -> !llvm.ptr<1>, f32
            %92 = vector.extract %76[1] : f32 from vector<4xf32>
            llvm.store %92, %91 {alignment = 4 : i64} : f32, !llvm.ptr<1>
          }
          %87 = arith.andi %47, %c4_i32 : i32
          %88 = arith.cmpi ne, %87, %c0_i32 : i32
          scf.if %88 {
            %91 = llvm.getelementptr %79[2] : (!llvm.ptr<1>) -> !llvm.ptr<1>, f32
            %92 = vector.extract %76[2] : f32 from vector<4xf32>
            llvm.store %92, %91 {alignment = 4 : i64} : f32, !llvm.ptr<1>
          }
          %89 = arith.andi %47, %c8_i32 : i32
          %90 = arith.cmpi ne, %89, %c0_i32 : i32
          scf.if %90 {
            %91 = llvm.getelementptr %79[3] : (!llvm.ptr<1>) -> !llvm.ptr<1>, f32
            %92 = vector.extract %76[3] : f32 from vector<4xf32>
            llvm.store %92, %91 {alignment = 4 : i64} : f32, !llvm.ptr<1>
          }
        }
        scf.for %arg7 = %c1024_i32 to %c1024_i32 step %c1024_i32  : i32 {
          %83 = arith.addi %19, %arg7 : i32
          %84 = arith.subi %24, %83 : i32
          %85 = arith.andi %84, %c3_i32 : i32
          %86 = arith.subi %24, %85 : i32
          %87 = arith.addi %15, %86 : i32
          %88 = arith.addi %87, %c3_i32 : i32
          %89 = arith.cmpi sgt, %88, %33 : i32
          %90 = scf.if %89 -> (vector<4xf32>) {
            %110 = arith.minsi %86, %24 : i32
            %111 = arith.addi %15, %110 : i32
            %112 = llvm.getelementptr %arg0[%111] : (!llvm.ptr<1>, i32) -> !llvm.ptr<1>, f32
            %113 = llvm.load %112 {alignment = 4 : i64} : !llvm.ptr<1> -> f32
            %114 = arith.addi %86, %c1_i32 : i32
            %115 = arith.minsi %114, %24 : i32
            %116 = arith.addi %15, %115 : i32
            %117 = llvm.getelementptr %arg0[%116] : (!llvm.ptr<1>, i32) -> !llvm.ptr<1>, f32
            %118 = llvm.load %117 {alignment = 4 : i64} : !llvm.ptr<1> -> f32
            %119 = arith.addi %86, %c2_i32 : i32
            %120 = arith.minsi %119, %24 : i32
            %121 = arith.addi %15, %120 : i32
            %122 = llvm.getelementptr %arg0[%121] : (!llvm.ptr<1>, i32) -> !llvm.ptr<1>, f32
            %123 = llvm.load %122 {alignment = 4 : i64} : !llvm.ptr<1> -> f32
            %124 = arith.addi %86, %c3_i32 : i32
            %125 = arith.minsi %124, %24 : i32
            %126 = arith.addi %15, %125 : i32
            %127 = llvm.getelementptr %arg0[%126] : (!llvm.ptr<1>, i32) -> !llvm.ptr<1>, f32
            %128 = llvm.load %127 {alignment = 4 : i64} : !llvm.ptr<1> -> f32
            %129 = vector.from_elements %113, %118, %123, %128 : vector<4xf32>
            %130 = arith.subi %86, %c4_i32 : i32
            %131 = arith.minsi %83, %130 : i32
            %132 = arith.addi %15, %131 : i32
            %133 = llvm.getelementptr %arg0[%132] : (!llvm.ptr<1>, i32) -> !llvm.ptr<1>, f32
            %134 = llvm.load %133 {alignment = 16 : i64} : !llvm.ptr<1> -> vector<4xf32>
            %135 = arith.cmpi slt, %83, %86 : i32
            %136 = arith.select %135, %134, %129 : vector<4xf32>
            scf.yield %136 : vector<4xf32>
          } else {
            %110 = arith.minsi %83, %86 : i32
            %111 = arith.addi %15, %110 : i32
            %112 = llvm.getelementptr %arg0[%111] : (!llvm.ptr<1>, i32) -> !llvm.ptr<1>, f32
            %113 = llvm.load %112 {alignment = 16 : i64} : !llvm.ptr<1> -> vector<4xf32>
            scf.yield %113 : vector<4xf32>
          }
          %91 = arith.subf %90, %75 : vector<4xf32>
          %92 = arith.addi %77, %83 : i32
          %93 = llvm.getelementptr %arg1[%92] : (!llvm.ptr<1>, i32) -> !llvm.ptr<1>, f32
          %94 = arith.subi %1, %83 : i32
          %95 = arith.minsi %94, %c4_i32 : i32
          %96 = arith.maxsi %95, %c0_i32 : i32
          %97 = arith.shli %c1_i32, %96 : i32
          %98 = arith.subi %97, %c1_i32 : i32
          %99 = arith.subi %c0_i32, %83 : i32
          %100 = arith.minsi %99, %c4_i32 : i32
          %101 = arith.maxsi %100, %c0_i32 : i32
          %102 = arith.shli %c1_i32, %101 : i32
          %103 = arith.subi %102, %c1_i32 : i32
          %104 = arith.xori %103, %c-1_i32 : i32
          %105 = arith.andi %98, %104 : i32
          %106 = arith.cmpi eq, %105, %c15_i32 : i32
          scf.if %106 {
            llvm.store %91, %93 {alignment = 16 : i64} : vector<4xf32>, !llvm.ptr<1>
          }
          %107 = arith.xori %106, %true : i1
          %108 = arith.cmpi slt, %83, %1 : i32
          %109 = arith.andi %107, %108 : i1
          scf.if %109 {
            %110 = arith.andi %105, %c1_i32 : i32
            %111 = arith.cmpi ne, %110, %c0_i32 : i32
            scf.if %111 {
              %118 = vector.extract %91[0] : f32 from vector<4xf32>
              llvm.store %118, %93 {alignment = 4 : i64} : f32, !llvm.ptr<1>
            }
            %112 = arith.andi %105, %c2_i32 : i32
            %113 = arith.cmpi ne, %112, %c0_i32 : i32
            scf.if %113 {
              %118 = llvm.getelementptr %93[1] : (!llvm.ptr<1>) -> !llvm.ptr<1>, f32
              %119 = vector.extract %91[1] : f32 from vector<4xf32>
              llvm.store %119, %118 {alignment = 4 : i64} : f32, !llvm.ptr<1>
            }
            %114 = arith.andi %105, %c4_i32 : i32
            %115 = arith.cmpi ne, %114, %c0_i32 : i32
            scf.if %115 {
              %118 = llvm.getelementptr %93[2] : (!llvm.ptr<1>) -> !llvm.ptr<1>, f32
              %119 = vector.extract %91[2] : f32 from vector<4xf32>
              llvm.store %119, %118 {alignment = 4 : i64} : f32, !llvm.ptr<1>
            }
            %116 = arith.andi %105, %c8_i32 : i32
            %117 = arith.cmpi ne, %116, %c0_i32 : i32
            scf.if %117 {
              %118 = llvm.getelementptr %93[3] : (!llvm.ptr<1>) -> !llvm.ptr<1>, f32
              %119 = vector.extract %91[3] : f32 from vector<4xf32>
              llvm.store %119, %118 {alignment = 4 : i64} : f32, !llvm.ptr<1>
            }
          }
        } {loop_annotation = #loop_annotation}
      }
      llvm.return
    }
  }
}


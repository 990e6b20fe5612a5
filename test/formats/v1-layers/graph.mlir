module {
  func.func @layer(%arg0: tensor<64x64xf16>, %arg1: tensor<100x1x64xf16>, %arg2: tensor<64x1xi64>, %arg3: tensor<2x64x64xf16>, %arg4: tensor<2xi32>, %arg5: tensor<96x64xf16> {bmm.result = 1 : i64}) -> (tensor<100x64xf16>, tensor<96x64xf16>) {
    %0 = bmm.pointwise(%arg1, %arg2) : (tensor<100x1x64xf16>, tensor<64x1xi64>) -> tensor<64x64xf16> {
    ^bb0(%arg6: tensor<?xf16>, %arg7: i64):
      %13 = bmm.lookup %arg6[%arg7] wrap : tensor<?xf16>
      bmm.yield %13 : f16
    }
    %1 = bmm.matmul %arg0, %0 : tensor<64x64xf16>, tensor<64x64xf16> -> tensor<64x64xf32>
    %2 = bmm.iota : tensor<64xi64>
    %3 = bmm.reshape %2 : tensor<64xi64> -> tensor<64x1xi64>
    %4 = bmm.pointwise(%1, %3, %2) : (tensor<64x64xf32>, tensor<64x1xi64>, tensor<64xi64>) -> tensor<64x64xf32> {
    ^bb0(%arg6: f32, %arg7: i64, %arg8: i64):
      %cst = arith.constant 0xFF800000 : f32
      %13 = arith.cmpi sle, %arg8, %arg7 : i64
      %14 = arith.select %13, %arg6, %cst : f32
      bmm.yield %14 : f32
    }
    %5 = bmm.composite "softmax"(%4) dims [1] : (tensor<64x64xf32>) -> tensor<64x64xf32>
    %6 = bmm.pointwise(%5) : (tensor<64x64xf32>) -> tensor<64x64xf16> {
    ^bb0(%arg6: f32):
      %13 = arith.truncf %arg6 : f32 to f16
      bmm.yield %13 : f16
    }
    %7 = bmm.slice %arg5 at [32, 0] by [1, 1] : tensor<96x64xf16> -> tensor<64x64xf16>
    %8 = bmm.matmul %6, %7 : tensor<64x64xf16>, tensor<64x64xf16> -> tensor<64x64xf16>
    %9 = bmm.grouped_matmul %8, %arg3 groups %arg4 : tensor<64x64xf16>, tensor<2x64x64xf16>, tensor<2xi32> -> tensor<64x64xf16>
    %10 = bmm.pointwise() : () -> tensor<100x64xf16> {
      %cst = arith.constant 0.000000e+00 : f16
      bmm.yield %cst : f16
    }
    %11 = bmm.scatter add %9 into %10[%arg2] skip : tensor<64x64xf16> into tensor<100x64xf16>[tensor<64x1xi64>]
    %12 = bmm.insert %9 into %arg5 at [0, 0] by [1, 1] : tensor<64x64xf16> into tensor<96x64xf16>
    return %11, %12 : tensor<100x64xf16>, tensor<96x64xf16>
  }
}


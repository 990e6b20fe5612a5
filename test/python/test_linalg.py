"""Imported linalg against NumPy."""

import numpy as np
import pytest

import bmm_jit

SIZES = {"b": 3, "h": 2, "m": 5, "n": 7, "k": 9, "j": 4}


def draw(*shapes, dtype=np.float32):
    random = np.random.default_rng(0)
    return [np.asarray(random.integers(-3, 4, shape), dtype) for shape in shapes]


def type_of(array, dynamic=False):
    """`dynamic` is a bool, or the sizes that are written as ?."""
    unknown = array.shape if dynamic is True else dynamic or ()
    sizes = "".join(f"{'?' if size in unknown else size}x" for size in array.shape)
    bits = 1 if array.dtype == bool else 8 * array.itemsize
    return f"tensor<{sizes}{'f' if array.dtype.kind == 'f' else 'i'}{bits}>"


def check(body, arrays, expected, dynamic=False, resources=""):
    """`body` computes %r from %0, %1, ..., whose types it calls !t0, !t1, ... and !r."""
    types = [f"!t{i} = {type_of(x, dynamic)}" for i, x in enumerate(arrays)]
    arguments = ", ".join(f"%{i}: !t{i}" for i in range(len(arrays)))
    program = bmm_jit.compile(f"""
        {" ".join(types)} !r = {type_of(expected, dynamic)}
        func.func @main({arguments}) -> !r {{ {body}
          return %r : !r
        }} {{-# dialect_resources: {{builtin: {{{resources}}}}} #-}}""")
    np.testing.assert_array_equal(program(*arrays), expected, strict=True)
    return program


def check_contraction(op, equation, loops, dynamic, dtypes=(np.float32, np.float32)):
    """`op` has indexing maps over `loops`, unless that is empty."""
    terms = equation.replace("->", ",").split(",")
    lhs, rhs, init = draw(*([SIZES[dim] for dim in term] for term in terms), dtype=dtypes[0])
    init = init.astype(dtypes[1])
    maps = ", ".join(f"affine_map<({', '.join(loops)}) -> ({', '.join(t)})>" for t in terms)
    body = f"""%r = linalg.{op} {f"indexing_maps = [{maps}]" if loops else ""}
        ins(%0, %1 : !t0, !t1) outs(%2 : !t2) -> !r"""
    ones = np.ones_like(init)
    expected = np.einsum(f"{','.join(terms)}->{terms[2]}", lhs, rhs, ones) + init
    unknown = [SIZES[dim] for dim in {*terms[2], "k"} if dynamic]
    check(body, [lhs, rhs, init], np.asarray(expected), unknown)


@pytest.mark.parametrize("dynamic", [False, True])
@pytest.mark.parametrize(
    ("op", "equation", "loops"),
    [
        ("dot", "k,k->", ""),
        ("matvec", "mk,k->m", ""),
        ("vecmat", "k,kn->n", ""),
        ("matmul", "mk,kn->mn", ""),
        ("matmul", "km,nk->mn", "mnk"),
        ("matmul", "k,kn->mn", "mnk"),
        ("batch_matvec", "bmk,bk->bm", ""),
        ("batch_vecmat", "bk,bkn->bn", ""),
        ("batch_matmul", "bkm,bnk->bmn", "bmnk"),
        ("batch_matmul", "bmk,kn->bmn", "bmnk"),
        ("batch_matmul", "mk,kn->bmn", "bmnk"),
        ("batch_reduce_matmul", "bmk,bkn->mn", ""),
        ("mmt4d", "mkbj,nkhj->mnbh", ""),
        ("contract", "bmhk,bnhk->hbnm", "bhmnk"),
        ("contract", "bmk,hnk->bhmn", "kbhmn"),
        ("contract", "jmk,knj->nm", "mnjk"),
        ("contract", "jk,kj->", "jk"),
    ],
)
def test_contractions(op, equation, loops, dynamic):
    check_contraction(op, equation, loops, dynamic)


@pytest.mark.parametrize("result", [np.float16, np.float32])
def test_a_contraction_of_halves(result):
    check_contraction("matmul", "mk,kn->mn", "", False, (np.float16, result))


def test_dynamic_summed_sizes_must_agree_one_by_one():
    t = "tensor<?x?x?xf32>"
    with pytest.raises(bmm_jit.CompileError, match=r"'linalg\.batch_reduce_matmul' op cannot"):
        bmm_jit.compile(f"""
        func.func @main(%a: {t}, %b: {t}, %c: tensor<4x4xf32>) -> tensor<4x4xf32> {{
          %r = linalg.batch_reduce_matmul ins(%a, %b : {t}, {t})
              outs(%c : tensor<4x4xf32>) -> tensor<4x4xf32>
          return %r : tensor<4x4xf32>
        }}""")


@pytest.mark.parametrize("dynamic", [False, True])
@pytest.mark.parametrize("dtype", [np.float16, np.float32])
@pytest.mark.parametrize("dims", [(0,), (2,), (0, 2), (0, 1, 2)])
@pytest.mark.parametrize("op", ["add", "maximum", "minimum"])
def test_reductions(op, dims, dtype, dynamic):
    (x,) = draw((2, 5, 3), dtype=dtype)
    x[1, 1, 1] = np.nan if len(dims) < 3 else 9
    function = getattr(np, op)
    reduced = function.reduce(x, dims)
    (init,) = draw(reduced.shape, dtype=dtype)
    body = f"""%r = linalg.reduce {{ arith.{op}f }} ins(%0 : !t0) outs(%1 : !t1)
        dimensions = {list(dims)}"""
    check(body, [x, init], np.asarray(function(reduced, init)), dynamic)


@pytest.mark.parametrize("dynamic", [False, True])
def test_a_reduction_of_computed_terms(dynamic):
    x, mean, init = draw((5, 7, 3), (5,), (3, 5))
    body = """%r = linalg.generic {
          indexing_maps = [affine_map<(i, j, k) -> (i, j, k)>, affine_map<(i, j, k) -> (i)>,
                           affine_map<(i, j, k) -> (k, i)>],
          iterator_types = ["parallel", "reduction", "parallel"]}
          ins(%0, %1 : !t0, !t1) outs(%2 : !t2) {
        ^bb0(%x: f32, %mean: f32, %out: f32):
          %offset = arith.subf %x, %mean : f32
          %square = arith.mulf %offset, %offset : f32
          %sum = arith.addf %out, %square : f32
          linalg.yield %sum : f32
        } -> !r"""
    check(body, [x, mean, init], ((x - mean[:, None, None]) ** 2).sum(1).T + init, dynamic)


def test_halves_are_summed_in_f32():
    body = """%r = linalg.reduce ins(%0 : !t0) outs(%1 : !t1) dimensions = [0]
        (%x: f16, %out: f32) {
          %wide = arith.extf %x : f16 to f32
          %sum = arith.addf %wide, %out : f32
          linalg.yield %sum : f32
        }"""
    check(body, [np.ones(5001, np.float16), np.ones((), np.float32)], np.array(5002, np.float32))


ELEMENTWISE = {
    "add": np.add,
    "sub": np.subtract,
    "mul": np.multiply,
    "max_signed": np.maximum,
    "min_signed": np.minimum,
    "negf": np.negative,
    "abs": np.abs,
    "square": np.square,
    "floor": np.floor,
}


@pytest.mark.parametrize("dynamic", [False, True])
@pytest.mark.parametrize("kind", ELEMENTWISE)
def test_elementwise(kind, dynamic):
    x, y, out = draw((5, 7), (7,), (7, 5))
    count = ELEMENTWISE[kind].nin
    maps = [*["(j, i)", "(i)"][:count], "(i, j)"]
    body = f"""%r = linalg.elementwise kind=#linalg.elementwise_kind<{kind}>
        indexing_maps = [{", ".join(f"affine_map<(i, j) -> {m}>" for m in maps)}]
        ins({"%0, %1 : !t0, !t1" if count == 2 else "%0 : !t0"}) outs(%2 : !t2) -> !r"""
    check(body, [x / 2, y, out], ELEMENTWISE[kind](*[x.T / 2, y[:, None]][:count]), dynamic)


@pytest.mark.parametrize("dynamic", [False, True])
def test_named_pointwise_ops_and_views(dynamic):
    x, y, out = draw((5, 7), (7,), (7, 5))
    body = """
        %two = arith.constant 2.0 : f32
        %twos = linalg.fill ins(%two : f32) outs(%2 : !t2) -> !r
        %xt = linalg.transpose ins(%0 : !t0) outs(%2 : !t2) permutation = [1, 0]
        %ys = linalg.broadcast ins(%1 : !t1) outs(%2 : !t2) dimensions = [1]
        %half = linalg.div ins(%xt, %twos : !r, !r) outs(%2 : !t2) -> !r
        %r = linalg.map { arith.subf } ins(%half, %ys : !r, !r) outs(%2 : !t2)"""
    check(body, [x, y, out], x.T / 2 - y[:, None], dynamic)


@pytest.mark.parametrize("dynamic", [False, True])
def test_reshapes(dynamic):
    x, like = draw((2, 3, 4), (4, 6))
    check(
        "%r = tensor.collapse_shape %0 [[0], [1, 2]] : !t0 into !r", [x], x.reshape(2, 12), dynamic
    )
    sizes = """
        %c0 = arith.constant 0 : index
        %c1 = arith.constant 1 : index
        %rows = tensor.dim %1, %c0 : !t1
        %columns = tensor.dim %1, %c1 : !t1"""
    reshape = """
        %shape = tensor.from_elements %rows, %columns : tensor<2xindex>
        %r = tensor.reshape %0(%shape) : (!t0, tensor<2xindex>) -> !r"""
    check(sizes + reshape, [x, like], x.reshape(4, 6), dynamic)
    shape = "[%rows, %columns]" if dynamic else "[4, 6]"
    expand = f"\n%r = tensor.expand_shape %0 [[0, 1]] output_shape {shape} : !t0 into !r"
    check(sizes + expand, [x.ravel(), like], x.reshape(4, 6), dynamic)


@pytest.mark.parametrize("dynamic", [False, True])
def test_a_reduction_that_keeps_its_dimension(dynamic):
    x, init = draw((3, 5, 7), (3, 1, 7))
    body = """%r = linalg.generic {
        indexing_maps = [affine_map<(i, j, k) -> (i, j, k)>, affine_map<(i, j, k) -> (i, 0, k)>],
        iterator_types = ["parallel", "reduction", "parallel"]} ins(%0 : !t0) outs(%1 : !t1) {
      ^bb0(%x: f32, %sum: f32):
        %more = arith.addf %x, %sum : f32
        linalg.yield %more : f32
      } -> !r"""
    check(body, [x, init], x.sum(1, keepdims=True) + init, dynamic and (3, 5, 7))


def test_several_reductions_and_an_unused_argmax():
    x, init = draw((5, 7), (5,))
    body = """%none = arith.constant dense<0> : tensor<5xi64>
      %top, %at, %sum = linalg.generic {
        indexing_maps = [affine_map<(i, j) -> (i, j)>, affine_map<(i, j) -> (i)>,
                         affine_map<(i, j) -> (i)>, affine_map<(i, j) -> (i)>],
        iterator_types = ["parallel", "reduction"]}
        ins(%0 : !t0) outs(%1, %none, %1 : !t1, tensor<5xi64>, !t1) {
      ^bb0(%x: f32, %best: f32, %place: i64, %total: f32):
        %j = linalg.index 1 : index
        %here = arith.index_cast %j : index to i64
        %higher = arith.maximumf %x, %best : f32
        %wins = arith.cmpf ogt, %x, %best : f32
        %chosen = arith.select %wins, %here, %place : i64
        %more = arith.addf %x, %total : f32
        linalg.yield %higher, %chosen, %more : f32, i64, f32
      } -> (!t1, tensor<5xi64>, !t1)
      %r = linalg.sub ins(%top, %sum : !t1, !t1) outs(%1 : !t1) -> !r"""
    check(body, [x, init], np.maximum(x.max(1), init) - x.sum(1) - init)


@pytest.mark.parametrize("dtype", [np.float16, np.float32])
@pytest.mark.parametrize(("op", "combine"), [("maxnumf", np.fmax), ("minnumf", np.fmin)])
def test_reductions_that_skip_nan(op, combine, dtype):
    values = [np.nan, -np.inf, np.inf, 1, 2]
    all_ = np.array(np.meshgrid(values, values, values), dtype).reshape(3, -1)
    x, init = all_[:2].T.copy(), all_[2]
    body = f"%r = linalg.reduce {{ arith.{op} }} ins(%0 : !t0) outs(%1 : !t1) dimensions = [1]"
    check(body, [x, init], combine.reduce(all_))


@pytest.mark.parametrize("exponent", [0, 1, 2, 5, -3])
def test_a_constant_power(exponent):
    x = np.array([0.5, -2, 4, np.inf], np.float32)
    body = f"""%n = arith.constant {exponent} : i64
      %r = linalg.map ins(%0 : !t0) outs(%0 : !t0) (%x: f32, %out: f32) {{
        %y = math.fpowi %x, %n : f32, i64
        linalg.yield %y : f32
      }}"""
    check(body, [x], x**exponent)


@pytest.mark.parametrize("dynamic", [False, True])
@pytest.mark.parametrize("dtype", [np.float16, np.float32])
@pytest.mark.parametrize("dim", [0, 1, 2])
def test_softmax(dim, dtype, dynamic):
    x = draw((3, 5, 7), dtype=dtype)[0] + 200
    program = bmm_jit.compile(f"""!t = {type_of(x, dynamic)}
      func.func @main(%x: !t) -> !t {{
        %r = linalg.softmax dimension({dim}) ins(%x : !t) outs(%x : !t) -> !t
        return %r : !t
      }}""")
    weights = np.exp(x.astype(float) - 200)
    expected = weights / weights.sum(dim, keepdims=True)
    np.testing.assert_allclose(program(x), expected, rtol=4 * np.finfo(dtype).eps)


def generic(map_="(i)", op="arith.negf %x : f32", padding=""):
    return f"""func.func @main(%a: tensor<8xf32>) -> tensor<8xf32> {{
      {padding} %r = linalg.generic {{ {padding}
          indexing_maps = [affine_map<(i) -> {map_}>, affine_map<(i) -> (i)>],
          iterator_types = ["parallel"]}} ins(%a : tensor<8xf32>) outs(%a : tensor<8xf32>) {{
      ^bb0(%x: f32, %out: f32):
        %y = {op}
        linalg.yield %y : f32
      }} -> tensor<8xf32>
      return %r : tensor<8xf32>
    }}"""


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        (generic(op="math.tan %x : f32"), r"its region has math.tan of type \(f32\) -> f32"),
        (generic(map_="(i floordiv 2)"), r"the map of operand 0, \(d0\) -> \(d0 floordiv 2\)"),
        (generic(op="math.tan %x : f32", padding=" " * 900), r"\n\.\.\..{160}\.\.\.\n {83}\^"),
        (
            generic(
                op='arith.negf %x : f32 %b = arith.cmpf oeq, %x, %y : f32 cf.assert %b, "zero"'
            ),
            "has cf.assert",
        ),
        (generic().replace("f32", "f80"), "not 'tensor<8xf80>'"),
        (generic(op="stablehlo.abs %x : f32"), "stablehlo-legalize-to-linalg"),
        (generic(op='"tosa.abs"(%x) : (f32) -> f32'), "tosa-to-linalg-pipeline"),
        ("func.func private @main(!torch.vtensor<[8],f32>)", "linalg-on-tensors"),
    ],
    ids=["op", "map", "long line", "assert", "type", "stablehlo", "tosa", "torch"],
)
def test_a_refusal_names_its_cause(text, cause):
    with pytest.raises(bmm_jit.CompileError, match=cause):
        bmm_jit.compile(text)


@pytest.mark.parametrize("dtype", [np.float16, np.float32, np.float64])
@pytest.mark.parametrize(
    ("op", "formula"),
    [
        ("arith.maxnumf", np.fmax),
        ("arith.minnumf", np.fmin),
        ("arith.maximumf", np.maximum),
        ("arith.minimumf", np.minimum),
        ("math.floor", np.floor),
        ("math.ceil", np.ceil),
        ("math.roundeven", np.rint),
    ],
)
def test_an_op_alone_needs_no_library_in_any_type(op, formula, dtype):
    values = [np.nan, -np.inf, np.inf, -1.5, 2.5, 3]
    arrays = [x.ravel().astype(dtype) for x in np.meshgrid(values, values)][: formula.nin]
    inputs = "%0, %1 : !t0, !t1" if formula.nin == 2 else "%0 : !t0"
    check(f"%r = linalg.map {{ {op} }} ins({inputs}) outs(%0 : !t0)", arrays, formula(*arrays))


CALLEES = """!t = tensor<?xf32>
    func.func private @add(%a: !t, %b: !t) -> (!t, !t) {
      %sum = linalg.add ins(%a, %b : !t, !t) outs(%a : !t) -> !t
      return %sum, %a : !t, !t
    }
    func.func private @thrice(%a: !t) -> !t {
      %two, %one = call @add(%a, %a) : (!t, !t) -> (!t, !t)
      %three:2 = call @add(%two, %one) : (!t, !t) -> (!t, !t)
      return %three#0 : !t
    }
    func.func private @forever(%a: !t) -> !t {
      %b = call @forever(%a) : (!t) -> !t
      return %b : !t
    }
    func.func private @declared(!t) -> !t
    func.func @main(%a: !t) -> !t {
      %b = call @CALLEE(%a) : (!t) -> !t
      return %b : !t
    }"""


def test_calls_are_inlined():
    (x,) = draw((9,))
    np.testing.assert_array_equal(bmm_jit.compile(CALLEES.replace("CALLEE", "thrice"))(x), 3 * x)


@pytest.mark.parametrize(
    ("callee", "cause"),
    [("main", "is recursive"), ("forever", "is recursive"), ("declared", "needs a callee with a")],
)
def test_a_call_that_cannot_be_inlined(callee, cause):
    with pytest.raises(bmm_jit.CompileError, match=cause):
        bmm_jit.compile(CALLEES.replace("CALLEE", callee))


def test_an_unused_global_is_dropped():
    seed = "ml_program.global private mutable @global_seed(dense<0> : tensor<i64>) : tensor<i64>"
    (x,) = draw((8,))
    np.testing.assert_array_equal(bmm_jit.compile(f"{seed} {generic()}")(x), -x)


@pytest.mark.parametrize("dynamic", [False, True])
def test_a_product_of_bytes(dynamic):
    a, b = (x * 40 for x in draw((5, 9), (9, 7), dtype=np.int8))
    (start,) = draw((5, 7), dtype=np.int32)
    body = "%r = linalg.matmul ins(%0, %1 : !t0, !t1) outs(%2 : !t2) -> !r"
    check(body, [a, b, start], a.astype(np.int32) @ b + start, dynamic)


def draw_integers(dtype, *shapes):
    """Of the whole range, so that sums wrap."""
    random, limits = np.random.default_rng(0), np.iinfo(dtype)
    return [np.asarray(random.integers(limits.min, limits.max, x, dtype, True)) for x in shapes]


@pytest.mark.parametrize("dynamic", [False, True])
@pytest.mark.parametrize(
    ("factor", "result"),
    [
        ("u1", "i4"),
        ("i1", "i1"),
        ("i1", "i8"),
        ("i2", "i4"),
        ("u2", "i8"),
        ("i4", "i4"),
        ("i8", "i8"),
    ],
)
def test_products_of_integers(factor, result, dynamic):
    (a, b), (start,) = draw_integers(factor, (5, 9), (9, 7)), draw_integers(result, (5, 7))
    cast = "{cast = #linalg.type_fn<cast_unsigned>}" * (factor[0] == "u")
    body = f"%r = linalg.matmul {cast} ins(%0, %1 : !t0, !t1) outs(%2 : !t2) -> !r"
    check(body, [a, b, start], a.astype(result) @ b.astype(result) + start, dynamic)


@pytest.mark.parametrize("dynamic", [False, True])
@pytest.mark.parametrize("batch", [(), (3,)])
def test_a_quantized_product(batch, dynamic):
    a, b = draw_integers("i1", (*batch, 5, 90), (*batch, 90, 7))
    (start,) = draw_integers("i4", (*batch, 5, 7))
    body = f"""
        %p = arith.constant -131 : i32
        %q = tensor.extract %3[] : !t3
        %r = linalg.quantized_{"batch_" * len(batch)}matmul
            ins(%0, %1, %p, %q : !t0, !t1, i32, i32) outs(%2 : !t2) -> !r"""
    expected = (a.astype("i4") + 131) @ (b.astype("i4") - 77) + start
    check(body, [a, b, start, np.array(77, "i4")], expected, dynamic)


def contract_with(region, arrays, expected, dynamic):
    """`region` computes %y from %a [m, k], %b [n, k], %c [n] and %out."""
    a, b, c, out = (f"{x.dtype.kind.replace('u', 'i')}{8 * x.itemsize}" for x in arrays)
    maps = ", ".join(f"affine_map<(m, n, k) -> ({x})>" for x in ("m, k", "n, k", "n", "m, n"))
    body = f"""%r = linalg.generic {{indexing_maps = [{maps}],
          iterator_types = ["parallel", "parallel", "reduction"]}}
          ins(%0, %1, %2 : !t0, !t1, !t2) outs(%3 : !t3) {{
        ^bb0(%a: {a}, %b: {b}, %c: {c}, %out: {out}): {region}
          linalg.yield %y : {out}
        }} -> !r"""
    program = check(body, arrays, expected, dynamic)
    assert sum(op["product"] for op in program.describe(*arrays)) == 1


@pytest.mark.parametrize("dynamic", [False, True])
def test_unsigned_factors_with_a_zero_point_for_each_column(dynamic):
    a, b, zero = draw_integers("u1", (5, 90), (7, 90), (7,))
    region = """
        %x = arith.extui %a : i8 to i32
        %w = arith.extui %b : i8 to i32
        %zero = arith.extui %c : i8 to i32
        %centred = arith.subi %w, %zero : i32
        %term = arith.muli %centred, %x : i32
        %y = arith.addi %out, %term : i32"""
    expected = a @ (b.astype("i4").T - zero)
    contract_with(region, [a, b, zero, np.zeros_like(expected)], expected, dynamic)


@pytest.mark.parametrize("dynamic", [False, True])
def test_a_factor_that_is_dequantized(dynamic):
    (a, scale, start), (b,) = draw((5, 90), (7,), (5, 7)), draw_integers("i1", (7, 90))
    region = """
        %w = arith.sitofp %b : i8 to f32
        %scaled = arith.mulf %w, %c : f32
        %term = arith.mulf %a, %scaled : f32
        %y = arith.addf %term, %out : f32"""
    contract_with(region, [a, b, scale, start], a @ (b.T * scale) + start, dynamic)


@pytest.mark.parametrize("length", [0, 3])
@pytest.mark.parametrize(
    ("op", "combine", "dtype"),
    [
        ("addi", np.add, "i1"),
        ("addi", np.add, "i8"),
        ("maxsi", np.maximum, "i4"),
        ("minsi", np.minimum, "i8"),
        ("maxui", np.maximum, "u1"),
        ("minui", np.minimum, "u4"),
        ("andi", np.logical_and, "?"),
        ("ori", np.logical_or, "?"),
    ],
)
def test_reductions_of_integers(op, combine, dtype, length):
    (x,) = draw_integers(dtype.replace("?", "i1"), (50, length + 1))
    x = x > 0 if dtype == "?" else x
    body = f"%r = linalg.reduce {{ arith.{op} }} ins(%0 : !t0) outs(%1 : !t1) dimensions = [1]"
    expected = combine.reduce(x, 1, dtype)
    check(body, [x[:, 1:].copy(), x[:, 0].copy()], expected.view(dtype.replace("u", "i")))


@pytest.mark.parametrize("dynamic", [False, True])
def test_a_mask_of_indices(dynamic):
    (x,) = draw((5, 7))
    body = """
        %one = arith.constant 1 : index
        %width = tensor.dim %0, %one : !t0
        %r = linalg.generic {indexing_maps = [affine_map<(i, j) -> (i, j)>],
                             iterator_types = ["parallel", "parallel"]} outs(%0 : !t0) {
        ^bb0(%x: f32):
          %i = linalg.index 0 : index
          %j = linalg.index 1 : index
          %next = arith.addi %i, %one : index
          %seen = arith.cmpi sle, %j, %next : index
          %left = arith.subi %j, %width : index
          %narrow = arith.index_cast %left : index to i32
          %bias = arith.sitofp %narrow : i32 to f32
          %y = arith.select %seen, %x, %bias : f32
          linalg.yield %y : f32
        } -> !r"""
    check(body, [x], np.where(np.tri(5, 7, 1), x, np.arange(-7, 0, dtype=np.float32)), dynamic)


@pytest.mark.parametrize("dynamic", [False, [5]])
def test_slices_concat_and_pad(dynamic):
    x, y = draw((5, 8), (5, 3))
    n, rows = ("%n", "?") if dynamic else (5, 5)
    body = f"""
        %zero = arith.constant 0 : index
        %n = tensor.dim %0, %zero : !t0
        %odd = tensor.extract_slice %0[0, 1] [{n}, 4] [1, 2] : !t0 to tensor<{rows}x4xf32>
        %column = tensor.extract_slice %1[0, 2] [{n}, 1] [1, 1] : !t1 to tensor<{rows}xf32>
        %both = tensor.concat dim(1) %odd, %1 : (tensor<{rows}x4xf32>, !t1) -> tensor<{rows}x7xf32>
        %nine = arith.constant 9.0 : f32
        %wide = tensor.pad %both low[0, 2] high[0, 1] {{
        ^bb0(%i: index, %j: index):
          tensor.yield %nine : f32
        }} : tensor<{rows}x7xf32> to !r
        %r = tensor.insert_slice %column into %wide[0, 1] [{n}, 1] [1, 1]
            : tensor<{rows}xf32> into !r"""
    expected = np.pad(np.hstack([x[:, 1::2], y]), [(0, 0), (2, 1)], constant_values=9)
    expected[:, 1] = y[:, 2]
    check(body, [x, y], expected, dynamic)


def apply(maps, inputs, region):
    """An op over (i, j) whose `region` gives the f32 %y. Its `outs` are %0."""
    listed = ", ".join(f"affine_map<(i, j) -> ({x})>" for x in [*maps, "i, j"])
    return f"""%r = linalg.generic {{indexing_maps = [{listed}],
        iterator_types = ["parallel", "parallel"]}} {inputs} outs(%0 : !t0) {{ {region}
        linalg.yield %y : f32 }} -> !r"""


@pytest.mark.parametrize("dynamic", [False, True])
@pytest.mark.parametrize(
    ("map_", "index"),
    [
        ("0, j", np.s_[:1, :3]),
        ("i, 2", np.s_[:4, 2:3]),
        ("3 - i, 2", np.s_[3::-1, 2:3]),
        ("3 - i, j", np.s_[3::-1, :3]),
        ("i, 2 * j + 1", np.s_[:4, 1:7:2]),
    ],
)
def test_maps_with_constants(map_, index, dynamic):
    out, x = draw((4, 3), (4, 3 if map_.endswith(" j") else 8))
    body = apply(
        [map_], "ins(%1 : !t1)", "^bb0(%x: f32, %out: f32): %y = arith.addf %x, %out : f32"
    )
    check(body, [out, x], x[index] + out, dynamic)


@pytest.mark.parametrize("dynamic", [False, True])
def test_an_embedding(dynamic):
    (out, table), ids = draw((5, 7), (11, 9)), np.array([3, 9, 0, 3, 1])
    region = """^bb0(%id: i64, %out: f32):
        %row = arith.index_cast %id : i64 to index
        %column = linalg.index 1 : index
        %inside = arith.cmpi slt, %row, %ten : index
        cf.assert %inside, "too large"
        %y = tensor.extract %1[%row, %column] : !t1"""
    body = "%ten = arith.constant 10 : index " + apply(["i"], "ins(%2 : !t2)", region)
    program = check(body, [out, table, ids], table[ids, :7], dynamic)
    for wrong in -1, 10, 11:
        with pytest.raises(IndexError):
            program(out, table, np.array([0, 0, wrong, 0, 0]))


@pytest.mark.parametrize("dynamic", [False, True])
def test_a_diagonal_and_scalars_from_outside(dynamic):
    out, x = draw((5, 7), (7, 7))
    body = """
        %one = arith.constant 1 : index
        %width = tensor.dim %1, %one : !t1
        %last = arith.subi %width, %one : index
        %corner = tensor.extract %1[%one, %last] : !t1
        %scale = arith.negf %corner : f32 """
    region = """^bb0(%out: f32):
        %j = linalg.index 1 : index
        %x = tensor.extract %1[%j, %j] : !t1
        %y = arith.mulf %x, %scale : f32"""
    expected = np.tile(x.diagonal() * -x[1, 6], (5, 1))
    check(body + apply([], "", region), [out, x], expected, dynamic)


@pytest.mark.parametrize("dynamic", [False, True])
def test_a_concat_that_branches(dynamic):
    out, x, y = draw((5, 7), (5, 3), (5, 4))
    region = """^bb0(%out: f32):
        %i = linalg.index 0 : index
        %j = linalg.index 1 : index
        %three = arith.constant 3 : index
        %first = arith.cmpi ult, %j, %three : index
        %y = scf.if %first -> f32 {
          %x = tensor.extract %1[%i, %j] : !t1
          scf.yield %x : f32
        } else {
          %k = arith.subi %j, %three : index
          %x = tensor.extract %2[%i, %k] : !t2
          scf.yield %x : f32
        }"""
    check(apply([], "", region), [out, x, y], np.hstack([x, y]), dynamic)


def test_an_offset_and_a_padding_that_are_data():
    x, fill = draw((9, 4), ())
    body = """
        %given = tensor.extract %1[] : !t1
        %offset = arith.index_cast %given : i32 to index
        %rows = tensor.extract_slice %0[%offset, 1] [3, 2] [2, 1] : !t0 to tensor<3x2xf32>
        %fill = tensor.extract %2[] : !t2
        %r = tensor.pad %rows low[1, 1] high[1, 1] {
        ^bb0(%i: index, %j: index):
          tensor.yield %fill : f32
        } : tensor<3x2xf32> to !r"""
    expected = np.pad(x[4::2, 1:3], 1, constant_values=fill)
    program = check(body, [x, np.array(4, "i4"), fill], expected)
    with pytest.raises(IndexError):
        program(x, np.array(5, "i4"), fill)


def test_sizes_in_i64_and_their_assertions():
    x, y = draw((3, 4), (3,))
    body = """
        %c0 = arith.constant 0 : index
        %c1 = arith.constant 1 : index
        %zero = arith.constant 0 : i64
        %two = arith.constant 2 : i64
        %m = tensor.dim %0, %c0 : !t0
        %n = tensor.dim %0, %c1 : !t0
        %other = tensor.dim %1, %c0 : !t1
        %same = arith.cmpi eq, %m, %other : index
        cf.assert %same, "the lengths differ"
        %all = affine.apply affine_map<()[m, n] -> (m * n)>()[%m, %n]
        %count = arith.index_cast %all : index to i64
        %half = arith.divsi %count, %two : i64
        %inferred = arith.cmpi slt, %half, %zero : i64
        %rows = arith.select %inferred, %two, %half : i64
        %valid = arith.cmpi sge, %rows, %zero : i64
        cf.assert %valid, "negative"
        %shape = tensor.from_elements %rows, %two : tensor<2xi64>
        %r = tensor.reshape %0(%shape) : (!t0, tensor<2xi64>) -> !r"""
    program = check(body, [x, y], x.reshape(6, 2), dynamic=True)
    with pytest.raises(bmm_jit.ArgumentError, match="the lengths differ"):
        program(x, y[:2])


def write_constant(x, form):
    """The value of an arith.constant, and its resources."""
    if form == "dense":
        return f"dense<{str(x.tolist()).lower()}>", ""
    return "dense_resource<x>", f'x: "0x08000000{x.tobytes().hex()}"'


@pytest.mark.parametrize("form", ["dense", "resource"])
@pytest.mark.parametrize("dtype", ["?", "i1", "i8", "f2", "f4", "f8"])
@pytest.mark.parametrize("shape", [(1,), (3, 11)])
def test_constants(shape, dtype, form):
    x = (draw(shape)[0] // 2).astype(dtype)
    value, resources = write_constant(x, form)
    program = check(f"%r = arith.constant {value} : !r", [], x, resources=resources)
    program().fill(7)
    np.testing.assert_array_equal(program(), x)


@pytest.mark.parametrize("resources", ["", 'x: "0x040000000000803f"'])
def test_a_resource_that_is_missing_or_short(resources):
    with pytest.raises(bmm_jit.CompileError, match="nor in a resource of their size"):
        check("%r = arith.constant dense_resource<x> : !r", [], *draw((3,)), resources=resources)


def test_scalars_that_are_wrapped_in_tensors():
    x, init = draw((5, 7), (5,))
    body = """%r = linalg.reduce ins(%0 : !t0) outs(%1 : !t1) dimensions = [1]
        (%x: f32, %out: f32) {
          %wrapped = tensor.from_elements %out : tensor<f32>
          %total = tensor.extract %wrapped[] : tensor<f32>
          %sum = arith.addf %total, %x : f32
          linalg.yield %sum : f32
        }"""
    check(body, [x, init], x.sum(1) + init)


def test_attention_with_a_guard_for_hidden_rows_is_one_kernel():
    """As torch-mlir writes scaled_dot_product_attention."""
    program = bmm_jit.compile("""
        !q = tensor<40x16xf32> !s = tensor<40x90xf32> !rows = tensor<40xi1>
        #all = affine_map<(i, j) -> (i, j)> #row = affine_map<(i, j) -> (i)>
        func.func @main(%q: !q, %k: tensor<16x90xf32>, %v: tensor<90x16xf32>, %mask: !s) -> !q {
          %zero = arith.constant 0.0 : f32
          %lowest = arith.constant 0xFF800000 : f32
          %true = arith.constant dense<true> : !rows
          %zeros = arith.constant dense<0.0> : !q
          %s = linalg.matmul ins(%q, %k : !q, tensor<16x90xf32>) outs(%mask : !s) -> !s
          %p = linalg.softmax dimension(1) ins(%s : !s) outs(%s : !s) -> !s
          %hidden = linalg.generic {indexing_maps = [#all, #row],
              iterator_types = ["parallel", "reduction"]} ins(%s : !s) outs(%true : !rows) {
          ^bb0(%x: f32, %so_far: i1):
            %is = arith.cmpf oeq, %x, %lowest : f32
            %both = arith.andi %is, %so_far : i1
            linalg.yield %both : i1
          } -> !rows
          %safe = linalg.generic {indexing_maps = [#all, #row, #all],
              iterator_types = ["parallel", "parallel"]}
              ins(%p, %hidden : !s, !rows) outs(%s : !s) {
          ^bb0(%x: f32, %is: i1, %unused: f32):
            %r = arith.select %is, %zero, %x : f32
            linalg.yield %r : f32
          } -> !s
          %y = linalg.matmul ins(%safe, %v : !s, tensor<90x16xf32>) outs(%zeros : !q) -> !q
          return %y : !q
        }""")
    q, k, v, mask = draw((40, 16), (16, 90), (90, 16), (40, 90))
    mask[3], mask[5, :80] = -np.inf, -np.inf
    powers = np.exp(q.astype(np.float64) @ k + mask)
    expected = powers @ v / powers.sum(1, keepdims=True).clip(1e-300)
    np.testing.assert_allclose(program(q, k, v, mask), expected, atol=1e-5)
    assert "chain" in program.describe(q, k, v, mask)[-1]["schedule"]


def stretch(result, source, like):
    """As torch-mlir broadcasts a tensor of rank 3 whose first two sizes might be 1."""
    return f"""
        {result} = linalg.map outs({like} : !r) (%unused: f32) {{
          %c0 = arith.constant 0 : index
          %c1 = arith.constant 1 : index
          %i = linalg.index 0 : index
          %j = linalg.index 1 : index
          %column = linalg.index 2 : index
          %batch = tensor.dim {source}, %c0 : !r
          %rows = tensor.dim {source}, %c1 : !r
          %one_matrix = arith.cmpi eq, %batch, %c1 : index
          %one_row = arith.cmpi eq, %rows, %c1 : index
          %matrix = arith.select %one_matrix, %c0, %i : index
          %row = arith.select %one_row, %c0, %j : index
          %element = tensor.extract {source}[%matrix, %row, %column] : !r
          linalg.yield %element : f32
        }}"""


@pytest.mark.parametrize("size_classes", [False, True])
def test_a_broadcast_of_sizes_that_might_be_one(size_classes):
    program = bmm_jit.compile(
        f"""!r = tensor<?x?x?xf32>
        func.func @main(%x: !r, %y: !r) -> !r {{ {stretch("%wide", "%x", "%y")}
          %r = linalg.add ins(%wide, %y : !r, !r) outs(%y : !r) -> !r
          return %r : !r
        }}""",
        size_classes=size_classes,
    )
    for shape in (3, 5, 7), (1, 5, 7), (3, 1, 7), (1, 1, 7), (4, 6, 7), (1, 9, 8):
        x, y = draw(shape, (3, 5, 7))
        np.testing.assert_array_equal(program(x, y), x[:3, :5, :7] + y)
    with pytest.raises(IndexError):
        program(*draw((2, 5, 7), (3, 5, 7)))


@pytest.mark.parametrize("batch_of_keys", [1, 3])
def test_attention_with_such_broadcasts_is_one_kernel(batch_of_keys):
    program = bmm_jit.compile(f"""!r = tensor<?x?x?xf32>
        func.func @main(%q: !r, %k: !r, %v: !r, %like_k: !r, %like_s: !r) -> !r {{
          %zero = arith.constant 0.0 : f32
          %no_scores = linalg.fill ins(%zero : f32) outs(%like_s : !r) -> !r
          %no_values = linalg.fill ins(%zero : f32) outs(%q : !r) -> !r
          {stretch("%keys", "%k", "%like_k")}
          %s = linalg.batch_matmul ins(%q, %keys : !r, !r) outs(%no_scores : !r) -> !r
          %p = linalg.softmax dimension(2) ins(%s : !r) outs(%s : !r) -> !r
          {stretch("%weights", "%p", "%like_s")}
          %y = linalg.batch_matmul ins(%weights, %v : !r, !r) outs(%no_values : !r) -> !r
          return %y : !r
        }}""")
    inputs = q, k, v, *_ = draw(
        (3, 500, 16), (batch_of_keys, 16, 900), (3, 900, 16), (3, 16, 900), (3, 500, 900)
    )
    powers = np.exp(q.astype(np.float64) @ k)
    expected = powers @ v / powers.sum(2, keepdims=True)
    np.testing.assert_allclose(program(*inputs), expected, atol=1e-5)
    (kernel,) = program.describe(*inputs)
    assert "chain" in kernel["schedule"]

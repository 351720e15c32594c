"""A toy decoder with a cache, under whatever names a test gives it."""

from graphwright.tests.models import model_from


def decoder(*, total="total", past="past", cache="past_key", mask="attention_mask", opaque=False):
    """With `opaque`, shape inference cannot see that the mask meets the keys."""
    keys = "Compress<axis=1>(present, every)" if opaque else "Identity(present)"
    return model_from(f"""
        g (float[batch,new,4] input, float[batch,{past},4] {cache}, float[batch,"{total}"] {mask})
          => (float[?,?,?] y, float[?,?,?] present) <int64[1] one = {{1}}> {{
            present = Concat<axis=1>({cache}, input)
            count = Shape<start=1, end=2>(present)
            every = ConstantOfShape<value = bool[1] {{1}}>(count)
            keys = {keys}
            turned = Transpose<perm=[0,2,1]>(keys)
            scores = MatMul(input, turned)
            row = Unsqueeze({mask}, one)
            y = Mul(scores, row)
        }}""")

import jax

from esrjax._base import xla


def test_an_option_that_xla_has_dropped_is_left_out(monkeypatch):
    kept = xla.options_for("crops")
    monkeypatch.setitem(xla._OPTIONS, "crops", kept | {"xla_cpu_of_another_release": True})
    assert kept and xla.options_for.__wrapped__("crops") == kept


def test_a_private_call_that_jax_has_dropped_is_done_without(monkeypatch):
    assert xla.synchronous_cpu() != (usual := jax.local_devices()[0])
    monkeypatch.delattr("jaxlib.xla_client.make_cpu_client")
    assert xla.synchronous_cpu.__wrapped__() == usual

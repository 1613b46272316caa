"""The pool of threads, and Ctrl-C at the moments when it hands work over."""

import os
import threading
import weakref

import numpy as np
import pytest
from fresh_process import run

from fastreg.data.jobs import Pool


def test_results_errors_and_cancelling():
    pool, gate, ran = Pool(1, "one"), threading.Event(), []
    waiting, skipped = pool.submit(gate.wait), pool.submit(ran.append, "skipped")
    failing, last = pool.submit(divmod, 1, 0), pool.submit(divmod, 7, 2)
    assert skipped.cancel()
    assert not last.done()
    gate.set()
    assert last.result() == (3, 1)
    assert waiting.done()
    assert not waiting.cancel()
    with pytest.raises(ZeroDivisionError):
        failing.result()
    assert ran == []
    pool.close()


def test_closing_ends_every_thread():
    pool, meeting = Pool(3, "three"), threading.Barrier(3)
    jobs = [pool.submit(lambda: (meeting.wait(), threading.current_thread())) for _ in range(6)]
    threads = {job.result()[1] for job in jobs}
    pool.close()
    for thread in threads:
        thread.join(60)
    assert [thread.is_alive() for thread in threads] == [False] * 3


def test_a_finished_job_lets_go_of_its_arguments():
    pool, values = Pool(1, "one"), np.ones(5)
    job, alive = pool.submit(np.sum, values), weakref.ref(values)
    del values
    assert job.result() == 5
    assert alive() is None
    pool.close()


def test_python_waits_for_a_job_under_way_before_it_exits():
    script = """
        import threading, time
        from fastreg.data.jobs import Pool
        started = threading.Event()
        Pool(1, "one").submit(lambda: (started.set(), time.sleep(0.2), print("finished")))
        started.wait()
    """
    assert run(script) == "finished"


def test_a_thread_that_cannot_start_is_an_error_and_spoils_nothing(monkeypatch):
    def refuse(thread):
        raise RuntimeError("can't start new thread")

    pool = Pool(1, "one")
    with monkeypatch.context() as patch:
        patch.setattr(threading.Thread, "start", refuse)
        with pytest.raises(RuntimeError, match="can't start"):
            pool.submit(divmod, 7, 2)
    assert pool.submit(divmod, 7, 2).result() == (3, 1)
    pool.close()


@pytest.mark.skipif(os.name != "posix", reason="needs POSIX signals")
@pytest.mark.parametrize(
    "work",
    [
        "each_on_threads(3, lambda index: time.sleep(1e-6) or index)",
        # These start threads at every call.
        "list(in_order(int, range(3), 2))",
        "interruptibly(5000, list, range(3))",
    ],
    ids=["shared pool", "scan", "long step"],
)
def test_thousands_of_interrupts_leave_the_threads_and_the_blas_whole(work):
    script = f"""
        import faulthandler, random, signal, threading, time, scipy.linalg, fastreg as fr
        from threadpoolctl import threadpool_info
        from fastreg.data.blas_threads import serial_blas
        from fastreg.data.interrupts import interruptibly
        from fastreg.data.scan.pipeline import in_order
        from fastreg.data.threads import each_on_threads
        def fit():
            with serial_blas():
                return {work}
        fr.set_num_threads(3)
        before = threadpool_info()
        each_on_threads(40, lambda _: fit())
        signal.signal(signal.SIGALRM, signal.default_int_handler)
        faulthandler.dump_traceback_later(200, exit=True)
        random.seed(0)
        for _ in range(3000):
            try:
                signal.setitimer(signal.ITIMER_REAL, random.uniform(1e-5, 3e-4))
                while signal.getitimer(signal.ITIMER_REAL)[0]:
                    fit()
                # A signal that went to another thread can be slow to arrive.
                for _ in range(1000):
                    time.sleep(0.01)
            except KeyboardInterrupt:
                pass
        other = threading.Thread(target=fit)
        other.start()
        other.join()
        print(fit(), threadpool_info() == before)
    """
    assert run(script) == "[0, 1, 2] True"

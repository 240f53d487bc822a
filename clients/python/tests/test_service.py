"""A real FastAPI service under uvicorn, killed while 50 jobs are at different points."""

import contextlib
import socket
import subprocess
import sys
import threading
from collections import Counter
from concurrent.futures import ThreadPoolExecutor, wait

from conftest import DEADLINE, PROGRAMS, post
from servers import call, model_reply, results, serving

JOBS = 50
# At each point, this many jobs are held until the kill. The rest finish before it.
HELD = {"before the call": 10, "before the charge": 10, "after the charge": 10, "before the answer": 10}


def test_each_job_is_charged_once_and_gets_its_own_receipt(tmp_path):
    charges, places, lock = [], Counter(), threading.Lock()
    arrivals, killed = threading.Semaphore(0), threading.Event()

    def held(point):
        with lock:
            places[point] += 1
            if killed.is_set() or places[point] > HELD[point]:
                return False
        arrivals.release()
        return killed.wait(DEADLINE)

    def model(request):
        receipts = results(request)
        if held("before the answer" if receipts else "before the call"):
            return None
        cents = int(request.json["messages"][0]["content"].split()[1])
        return model_reply(request, receipts[0] if receipts else [call("charge", cents=cents)])

    def payments(request):
        if not request.json:
            return 200, next((each["receipt"] for each in charges if request.path.endswith(each["key"])), None)
        if held("before the charge"):
            return None
        with lock:
            charges.append({**request.json, "receipt": (receipt := f"receipt-{len(charges)}")})
        return None if held("after the charge") else (200, receipt)

    @contextlib.contextmanager
    def jobs_on_new_process():
        with socket.create_server(("127.0.0.1", 0), backlog=JOBS) as listener:
            url, descriptor = f"http://127.0.0.1:{listener.getsockname()[1]}", listener.fileno()
            command = [sys.executable, PROGRAMS / "billing_service.py", str(descriptor), llm.url, bank.url]
            process = subprocess.Popen(command, cwd=tmp_path, pass_fds=[descriptor])
        with process, ThreadPoolExecutor(JOBS) as pool:
            try:
                yield [pool.submit(post, f"{url}/jobs/{job}", {}) for job in range(JOBS)]
            finally:
                process.kill()

    with serving(model) as llm, serving(payments) as bank:
        try:
            with jobs_on_new_process() as jobs:
                for job in jobs:
                    job.add_done_callback(lambda _: arrivals.release())
                assert all(arrivals.acquire(timeout=DEADLINE) for _ in range(JOBS))
            assert (len(charges), sum(not job.exception() for job in jobs)) == (30, 10)
        finally:
            killed.set()
        with jobs_on_new_process() as jobs:
            wait(jobs)

    assert sorted(each["job"] for each in charges) == list(range(JOBS))
    assert dict(enumerate(job.result() for job in jobs)) == {each["job"]: each["receipt"] for each in charges}

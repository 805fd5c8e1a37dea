// These share one service. The last two break its cloud and kill its processes, so their tests run one at a time.
import './sweeps.suite';
import './recovery.suite';
import './cloud.suite';
import './service.suite';

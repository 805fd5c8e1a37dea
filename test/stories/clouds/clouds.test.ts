// One world serves every suite, since starting it and loading the clouds' SDKs costs more than most tests.
import './contract.suite';
import './backstop.suite';
import './spot.suite';
import './settings.suite';
import './images.suite';
import './modal.suite';
import './options.suite';
import './spend.suite';
import './sweep.suite';
import './smoke.suite';
import './secrets.suite';
